//! The C programs and the rivals that are built from source.

use std::fs;

use anyhow::Result;

use super::crates;
use crate::workshop::Workshop;

pub const PLAIN_MIMALLOC: &str = "libmimalloc-3.7.3.so";

const MIMALLOC: &str = "-O3 -DNDEBUG -DMI_MALLOC_OVERRIDE -ftls-model=initial-exec \
    -fno-builtin-malloc -Ilibmimalloc-sys/mimalloc/include libmimalloc-sys/mimalloc/src/static.c";

pub const JQ_SOURCES: &str = "jq-src/modules/jq/src";
const JQ_FILES: &str = "builtin bytecode compile execute jq_test jv jv_alloc jv_aux jv_dtoa \
    jv_file jv_parse jv_print jv_unicode lexer linker locfile main parser util";
/// What jq's configure script finds on little-endian Linux, apart from regular expressions and
/// optional mathematics and dates, none of which the query uses.
const JQ_CONFIGURATION: &str = "-w -std=gnu11 -D_GNU_SOURCE -DIEEE_8087 -DHAVE_MEMMEM \
    -DHAVE_ISATTY -DHAVE_MKSTEMP -DHAVE___THREAD -Ijq-src/modules/jq";

/// Builds one of our own programs as `./{name}`.
pub fn program(workshop: &Workshop, name: &str, source: &str, flags: &str) -> Result<()> {
    let line = format!("cc {flags} -fno-builtin -pthread {name}.c -o {name}");
    workshop.cached(name, &format!("{line}\n{source}"), || {
        workshop.write(&format!("{name}.c"), source)?;
        workshop.run(&line).map(drop)
    })
}

pub fn plain_mimalloc(workshop: &Workshop) -> Result<()> {
    crates::unpack(workshop, crates::MIMALLOC)?;
    let shared = "-shared -fPIC -fvisibility=hidden -DMI_SHARED_LIB -DMI_SHARED_LIB_EXPORT";
    compile(workshop, PLAIN_MIMALLOC, &format!("cc {shared} {MIMALLOC}"))
}

/// Returns the command for an ordinary jq: the installed one, or else one built here.
pub fn stock_jq(workshop: &Workshop) -> Result<&'static str> {
    if workshop.has("jq") {
        return Ok("jq");
    }
    compile(workshop, "jq-from-source", &format!("cc -O2 {}", jq_arguments(workshop)?))?;
    Ok("./jq-from-source")
}

/// Returns the command for a jq that was optimised as a whole with mimalloc inside it.
pub fn rebuilt_jq(workshop: &Workshop) -> Result<&'static str> {
    crates::unpack(workshop, crates::MIMALLOC)?;
    compile(
        workshop,
        "jq-rebuilt",
        &format!("clang -flto {MIMALLOC} {}", jq_arguments(workshop)?),
    )?;
    Ok("./jq-rebuilt")
}

fn compile(workshop: &Workshop, name: &str, start: &str) -> Result<()> {
    let line = format!("{start} -pthread -o {name}");
    workshop.cached(name, &line, || workshop.run(&line).map(drop))
}

/// Does the work of jq's own build files, which need autotools, and returns the compiler's arguments.
fn jq_arguments(workshop: &Workshop) -> Result<String> {
    crates::unpack(workshop, crates::JQ)?;
    let builtins = fs::read_to_string(workshop.path(format!("{JQ_SOURCES}/builtin.jq")))?;
    let literal =
        |line: &str| format!("\"{}\\n\"\n", line.replace('\\', r"\\").replace('"', "\\\""));
    let literals: String = builtins.lines().map(literal).collect();
    workshop.write(&format!("{JQ_SOURCES}/builtin.inc"), literals)?;
    workshop.write(&format!("{JQ_SOURCES}/version.h"), "#define JQ_VERSION \"1.6\"\n")?;
    let files: String =
        JQ_FILES.split_whitespace().map(|file| format!("{JQ_SOURCES}/{file}.c ")).collect();
    Ok(format!("{JQ_CONFIGURATION} {files} -lm"))
}
