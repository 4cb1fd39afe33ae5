//! Builds the preload library, in an inner Cargo run, for the runner to embed.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

/// Set for the inner run, where it turns on `cfg(preload)`.
const INNER: &str = "MISHIM_BUILD_PRELOAD";

fn main() {
    println!("cargo:rerun-if-env-changed={INNER}");
    if env::var_os(INNER).is_some() {
        configure_preload();
    } else if env::var_os("CARGO_FEATURE_RUNNER").is_some() {
        let library = build_preload();
        println!("cargo:rustc-env=MISHIM_EMBEDDED_LIBRARY={}", library.display());
    }
}

fn variable(name: &str) -> String {
    env::var(name).unwrap_or_else(|_| panic!("Cargo did not set {name}"))
}

fn configure_preload() {
    println!("cargo:rerun-if-changed=src/build.rs");
    println!("cargo:rustc-cfg=preload");
    let flags = ["-z,defs", "-z,now", "-z,nodelete", "-z,initfirst", "-soname,libmishim.so"];
    for flag in flags {
        println!("cargo:rustc-link-arg=-Wl,{flag}");
    }
}

fn build_preload() -> PathBuf {
    for input in ["src/lib.rs", "src/protocol", "src/shim", "Cargo.lock"] {
        println!("cargo:rerun-if-changed={input}");
    }
    let target = variable("TARGET");
    let folder = Path::new(&variable("OUT_DIR")).join("preload");
    let status = Command::new(variable("CARGO"))
        .args(["rustc", "--lib", "--crate-type=cdylib", "--locked", "--profile=shim"])
        .args(["--no-default-features", "--features=shim", "--target", &target, "--target-dir"])
        .arg(&folder)
        .env(INNER, "1")
        .env_remove("RUSTC_WORKSPACE_WRAPPER")
        .status()
        .expect("cannot start Cargo to build the preload library");
    assert!(status.success(), "building the preload library failed");
    folder.join(target).join("shim/libmishim.so")
}
