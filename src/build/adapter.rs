//! Compiles mimalloc for Linux, in one unit with src/shim/mimalloc/adapter.c.

use std::path::{Path, PathBuf};
use std::{fs, io};

use crate::inner::MIMALLOC_OPTIONS;
use crate::{out_dir, variable};

/// A file of mimalloc's, a piece of its text that occurs once, and what takes its place around `$0`.
const PATCHES: [(&str, &str, &str); 8] = [
    (
        "static.c",
        "#include \"arena/arena-page-alloc.c\"\n",
        "#include \"supply.h\"\n$0#define MISHIM_SUPPLY_ENDS\n#include \"supply.h\"\n",
    ),
    ("static.c", "#include \"alloc/alloc.c\"", "#include \"runs.h\"\n$0"),
    ("alloc/free.c", "  MI_UNUSED(count);\n", "  note_runs(page, head, tail, count);\n"),
    (
        "alloc/free.c",
        "  mi_free_block_mt_publish_n(page, head, tail, count, true);\n",
        "  if (free_in_adopted_page(theap, page, head, count)) return;\n$0",
    ),
    (
        "alloc/page.c",
        "    last = next;\n    next = mi_block_next(page, last);\n  } while",
        "    next = skip_run(page, next, &count);\n$0",
    ),
    // Beside full pages, one block of 1 KiB or more would make and free a page each time it came and went.
    ("alloc/page.c", "pq->count==1 || bsize", "pq->first==page || bsize"),
    // The unused first class takes 2 KiB with a header; see src/shim/mimalloc/size_classes.rs.
    ("heap/process.c", "{ QNULL(1), ", "{ QNULL(2176 / 8), "),
    ("alloc/page-queue.c", "    wsize--;\n", "$0    if (wsize / 16 == 2048 / 8 / 16) return 0;\n"),
];

/// Copies the files that are patched, and those beside them that include them, to where the compiler looks first.
fn patch(sources: &Path, copies: &Path) -> io::Result<()> {
    fs::create_dir_all(copies.join("alloc"))?;
    fs::create_dir_all(copies.join("heap"))?;
    let neighbours = fs::read_dir(sources.join("alloc"))?.flatten();
    let others = ["static.c", "heap/process.c"].map(PathBuf::from);
    for name in neighbours.map(|it| Path::new("alloc").join(it.file_name())).chain(others) {
        let mut text = fs::read_to_string(sources.join(&name))?;
        for (file, old, new) in PATCHES.into_iter().filter(|patch| name == Path::new(patch.0)) {
            assert_eq!(text.matches(old).count(), 1, "mimalloc's {file} has changed near {old}");
            text = text.replace(old, &new.replace("$0", old));
        }
        fs::write(copies.join(name), text)?;
    }
    Ok(())
}

/// `defines` are further `NAME=VALUE`s.
pub fn compile(defines: &[String]) {
    let include = PathBuf::from(variable("DEP_MIMALLOC_INCLUDE"));
    let (sources, copies) = (include.join("../src"), out_dir().join("patched"));
    patch(&sources, &copies).expect("cannot copy mimalloc's source");

    let own = Path::new(&variable("CARGO_MANIFEST_DIR")).join("src/shim/mimalloc");
    for file in ["adapter.c", "runs.h", "supply.h"] {
        println!("cargo:rerun-if-changed={}", own.join(file).display());
    }
    let mut build = cc::Build::new();
    let fixed = MIMALLOC_OPTIONS.iter().chain(&["MI_DEBUG=0", "NDEBUG", "MI_NO_CXX_NEW_HANDLER=1"]);
    for define in fixed.copied().chain(defines.iter().map(String::as_str)) {
        build.flag(format!("-D{define}"));
    }
    build
        .includes([&copies, &include, &sources, &own])
        .flags(["-fvisibility=hidden", "-ftls-model=initial-exec"])
        .flags(["-Werror=implicit-function-declaration", "-Werror=incompatible-pointer-types"])
        .flag("-Werror=int-conversion")
        .file(own.join("adapter.c"))
        .warnings(false)
        // All of it, so that the linker takes nothing from the copy that libmimalloc-sys compiles.
        .link_lib_modifier("+whole-archive")
        .compile("mimalloc_adapted");
}
