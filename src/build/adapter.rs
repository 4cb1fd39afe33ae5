//! Compiles mimalloc for Linux, in one unit with src/shim/mimalloc/adapter.c.

use std::fs;
use std::path::{Path, PathBuf};

use crate::inner::MIMALLOC_OPTIONS;
use crate::{out_dir, variable};

const PAGE_SUPPLY: &str = "#include \"arena/arena-page-alloc.c\"\n";

/// `defines` are further `NAME=VALUE`s.
pub fn compile(defines: &[String]) {
    let include = PathBuf::from(variable("DEP_MIMALLOC_INCLUDE"));
    let sources = include.join("../src");
    let list = fs::read_to_string(sources.join("static.c")).expect("cannot read mimalloc's source");
    assert!(list.contains(PAGE_SUPPLY), "mimalloc's static.c no longer has {PAGE_SUPPLY}");
    let supply = "#include \"supply.h\"\n";
    let wrapped = format!("{supply}{PAGE_SUPPLY}#define MISHIM_SUPPLY_ENDS\n{supply}");
    fs::write(out_dir().join("sources.c"), list.replace(PAGE_SUPPLY, &wrapped))
        .expect("cannot write the list of mimalloc's sources");

    let own = Path::new(&variable("CARGO_MANIFEST_DIR")).join("src/shim/mimalloc");
    for file in ["adapter.c", "supply.h"] {
        println!("cargo:rerun-if-changed={}", own.join(file).display());
    }
    let mut build = cc::Build::new();
    let fixed = MIMALLOC_OPTIONS.iter().chain(&["MI_DEBUG=0", "NDEBUG", "MI_NO_CXX_NEW_HANDLER=1"]);
    for define in fixed.copied().chain(defines.iter().map(String::as_str)) {
        build.flag(format!("-D{define}"));
    }
    build
        .includes([&include, &sources, &own, &out_dir()])
        .flags(["-fvisibility=hidden", "-ftls-model=initial-exec"])
        .flags(["-Werror=implicit-function-declaration", "-Werror=incompatible-pointer-types"])
        .flag("-Werror=int-conversion")
        .file(own.join("adapter.c"))
        .warnings(false)
        // All of it, so that the linker takes nothing from the copy that libmimalloc-sys compiles.
        .link_lib_modifier("+whole-archive")
        .compile("mimalloc_adapted");
}
