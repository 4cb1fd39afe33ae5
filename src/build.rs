//! Builds the preload library, in an inner Cargo run, for the runner to embed.

#[path = "runner/os/linux/instruments/build.rs"]
mod instruments;
#[allow(dead_code, reason = "only the list of facts is needed here")]
#[path = "shim/mimalloc/layout.rs"]
mod layout;
#[path = "protocol/mimalloc_names.rs"]
mod mimalloc_names;

use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

/// Set for the inner run, where it turns on `cfg(preload)`.
const INNER: &str = "MISHIM_BUILD_PRELOAD";

/// No constructor, no advice of its own, no sampler of its own.
const MIMALLOC_OPTIONS: &[&str] = &["MI_PRIM_HAS_PROCESS_ATTACH=1", "MI_NO_THP=1", "MI_PROFILE=0"];

/// What mimalloc gets from src/shim/mimalloc/ in place of libc.
const HOOKS: &[&str] = &[
    "mmap",
    "munmap",
    "mprotect",
    "madvise",
    "syscall",
    "prctl",
    "clock_gettime",
    "environ",
    "sleep",
    "pthread_atfork",
    "pthread_key_create",
    "pthread_setspecific",
];
const FILE_HOOKS: &[&str] = &["open", "read", "close", "access"];

fn main() {
    println!("cargo:rerun-if-env-changed={INNER}");
    if env::var_os(INNER).is_some() {
        configure_preload();
    } else if env::var_os("CARGO_FEATURE_RUNNER").is_some() {
        instruments::build();
        let library = build_preload();
        println!("cargo:rustc-env=MISHIM_EMBEDDED_LIBRARY={}", library.display());
    }
}

fn variable(name: &str) -> String {
    env::var(name).unwrap_or_else(|_| panic!("Cargo did not set {name}"))
}

fn out_dir() -> PathBuf {
    env::var_os("OUT_DIR").expect("Cargo did not set OUT_DIR").into()
}

fn configure_preload() {
    println!("cargo:rustc-cfg=preload");
    check_mimalloc_layout();
    let flags = ["-z,defs", "-z,now", "-z,nodelete", "-z,initfirst", "-soname,libmishim.so"];
    for flag in flags {
        println!("cargo:rustc-link-arg=-Wl,{flag}");
    }
}

/// Has the C compiler confirm all that the shim assumes of mimalloc's insides.
fn check_mimalloc_layout() {
    let include = PathBuf::from(variable("DEP_MIMALLOC_INCLUDE"));
    let options = mimalloc_names::NAMES.iter().enumerate().filter(|(_, name)| !name.is_empty());
    let options = options.map(|(number, name)| (format!("mi_option_{name}"), number));
    let facts = layout::FACTS.iter().map(|&(fact, value)| (fact.to_owned(), value)).chain(options);
    let assertions =
        facts.map(|(fact, value)| format!("_Static_assert(({fact}) == {value}, \"{fact}\");\n"));
    let headers = ["mimalloc.h", "mimalloc/types.h", "arena/bitmap.h"]
        .map(|header| format!("#include <{header}>\n"));
    let source = out_dir().join("layout.c");
    fs::write(&source, headers.concat() + &assertions.collect::<String>())
        .expect("cannot write the layout check");

    let mut build = cc::Build::new();
    for option in MIMALLOC_OPTIONS.iter().chain(&["MI_DEBUG=0", "NDEBUG"]) {
        build.flag(format!("-D{option}"));
    }
    build
        .include(&include)
        .include(include.join("../src"))
        .file(source)
        .warnings(false)
        .compile_intermediates();
}

fn mimalloc_defines() -> String {
    let files = if variable("CARGO_CFG_TARGET_ARCH") == "x86_64" { &[] } else { FILE_HOOKS };
    let hooks = HOOKS.iter().chain(files).map(|name| format!("{name}=mishim_{name}"));
    let options = MIMALLOC_OPTIONS.iter().map(|option| option.to_string());
    let errno = "__errno_location=mishim_errno_location".to_owned();
    let identities =
        ["getuid", "geteuid", "getgid", "getegid"].map(|name| format!("{name}=mishim_identity"));
    options.chain(hooks).chain(identities).chain([errno]).collect::<Vec<_>>().join(" ")
}

/// The user's choice of processor and linker. Coverage, sanitizers and the like would break a
/// library that has no runtime.
fn inner_rustflags() -> String {
    let all = env::var("CARGO_ENCODED_RUSTFLAGS").unwrap_or_default().replace("-C\x1f", "-C");
    let kept = ["-Ctarget-cpu", "-Clinker", "--remap-path-prefix="];
    let flags = all.split('\x1f').filter(|flag| kept.iter().any(|start| flag.starts_with(start)));
    flags.collect::<Vec<_>>().join("\x1f")
}

fn build_preload() -> PathBuf {
    for input in ["src/lib.rs", "src/protocol", "src/shim", "Cargo.lock"] {
        println!("cargo:rerun-if-changed={input}");
    }
    let target = variable("TARGET");
    let folder = out_dir().join("preload");
    let status = Command::new(variable("CARGO"))
        .args(["rustc", "--lib", "--crate-type=cdylib", "--locked", "--profile=shim"])
        .args(["--no-default-features", "--features=shim", "--target", &target, "--target-dir"])
        .arg(&folder)
        .env(INNER, "1")
        .env("MIMALLOC_DEFINES", mimalloc_defines())
        .env("CARGO_ENCODED_RUSTFLAGS", inner_rustflags())
        .env("CARGO_BUILD_BUILD_DIR", &folder)
        .env_remove("RUSTC_WORKSPACE_WRAPPER")
        .status()
        .expect("cannot start Cargo to build the preload library");
    assert!(status.success(), "building the preload library failed");
    folder.join(target).join("shim/libmishim.so")
}
