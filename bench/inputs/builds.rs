//! The C programs and the rivals that are built from source.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result};

use super::crates;
use crate::harness::work_dir::WorkDir;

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
pub fn program(work: &WorkDir, name: &str, source: &str, flags: &str) -> Result<()> {
    let line = format!("cc {flags} -fno-builtin -pthread {name}.c -o {name}");
    work.cached(name, &format!("{line}\n{source}"), || {
        work.write(&format!("{name}.c"), source)?;
        work.run(&line).map(drop)
    })
}

pub fn plain_mimalloc(work: &WorkDir) -> Result<()> {
    crates::unpack(work, crates::MIMALLOC)?;
    let shared = "-shared -fPIC -fvisibility=hidden -DMI_SHARED_LIB -DMI_SHARED_LIB_EXPORT";
    compile(work, PLAIN_MIMALLOC, &format!("cc {shared} {MIMALLOC}"))
}

/// As its own build makes `libsnmallocshim.so`.
pub fn snmalloc(work: &WorkDir) -> Result<()> {
    crates::unpack(work, crates::SNMALLOC)?;
    let sources = "snmalloc-sys/upstream/src";
    let wide_atomics = if cfg!(target_arch = "x86_64") { "-mcx16" } else { "" };
    let line = format!(
        "g++ -std=c++20 -O3 -DNDEBUG -shared -fPIC -fvisibility=hidden -ftls-model=initial-exec \
         -fno-builtin -fno-rtti {wide_atomics} -DSNMALLOC_USE_WAIT_ON_ADDRESS=1 -DSNMALLOC_HAS_LINUX_FUTEX_H \
         -DSNMALLOC_PLATFORM_HAS_GETENTROPY -DSNMALLOC_USE_PTHREAD_DESTRUCTORS \
         '-DSNMALLOC_EXPORT=__attribute__((visibility(\"default\")))' -I{sources} \
         {sources}/snmalloc/override/malloc.cc {sources}/snmalloc/override/new.cc -Wl,--as-needed"
    );
    compile(work, "libsnmalloc-0.7.6.so", &line)
}

pub fn jemalloc(work: &WorkDir) -> Result<PathBuf> {
    installed(work, "libjemalloc.so.2", "libjemalloc2")
}

pub fn tcmalloc(work: &WorkDir) -> Result<PathBuf> {
    installed(work, "libtcmalloc_minimal.so.4", "libtcmalloc-minimal4")
}

fn installed(work: &WorkDir, file: &str, package: &str) -> Result<PathBuf> {
    // The compiler knows which of several architectures' libraries is ours.
    let path = work.run(&format!("cc -print-file-name={file}"))?;
    fs::canonicalize(path.trim())
        .with_context(|| format!("{file} is missing; Debian has it in {package}"))
}

/// Returns the command for an ordinary jq: the installed one, or else one built here.
pub fn stock_jq(work: &WorkDir) -> Result<&'static str> {
    if work.has("jq") {
        return Ok("jq");
    }
    compile(work, "jq-from-source", &format!("cc -O2 {}", jq_arguments(work)?))?;
    Ok("./jq-from-source")
}

/// Returns the command for a jq that was optimised as a whole with mimalloc inside it.
pub fn rebuilt_jq(work: &WorkDir) -> Result<&'static str> {
    crates::unpack(work, crates::MIMALLOC)?;
    compile(work, "jq-rebuilt", &format!("clang -flto {MIMALLOC} {}", jq_arguments(work)?))?;
    Ok("./jq-rebuilt")
}

fn compile(work: &WorkDir, name: &str, start: &str) -> Result<()> {
    let line = format!("{start} -pthread -o {name}");
    work.cached(name, &line, || work.run(&line).map(drop))
}

/// Does the work of jq's own build files, which need autotools, and returns the compiler's arguments.
fn jq_arguments(work: &WorkDir) -> Result<String> {
    crates::unpack(work, crates::JQ)?;
    let builtins = fs::read_to_string(work.path(format!("{JQ_SOURCES}/builtin.jq")))?;
    let literal =
        |line: &str| format!("\"{}\\n\"\n", line.replace('\\', r"\\").replace('"', "\\\""));
    let literals: String = builtins.lines().map(literal).collect();
    work.write(&format!("{JQ_SOURCES}/builtin.inc"), literals)?;
    work.write(&format!("{JQ_SOURCES}/version.h"), "#define JQ_VERSION \"1.6\"\n")?;
    let files: String =
        JQ_FILES.split_whitespace().map(|file| format!("{JQ_SOURCES}/{file}.c ")).collect();
    Ok(format!("{JQ_CONFIGURATION} {files} -lm"))
}
