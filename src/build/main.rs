//! Builds the preload library, in an inner Cargo run, for the runner to embed.

mod assertions;
mod inner;
mod linux;
mod macos;

use std::env;
use std::path::PathBuf;

/// How the library is built for one operating system.
struct System {
    /// Runs in the outer build, and leaves what the runner embeds in `OUT_DIR`.
    build: fn(),
    /// Runs in the inner build, and gets the name of the variant.
    configure: fn(&str),
}

fn main() {
    println!("cargo:rerun-if-env-changed={}", inner::VARIANT);
    println!("cargo:rustc-check-cfg=cfg(interposing, promoting)");
    let system = match (&*variable("CARGO_CFG_TARGET_OS"), &*variable("CARGO_CFG_TARGET_ARCH")) {
        ("linux", "x86_64" | "aarch64") => linux::SYSTEM,
        ("macos", "x86_64" | "aarch64") => macos::SYSTEM,
        _ => return println!("cargo::error=mishim needs Linux or macOS, on x86-64 or 64-bit Arm"),
    };
    if let Ok(variant) = env::var(inner::VARIANT) {
        println!("cargo:rustc-cfg=preload");
        // Asked for its version, Zig's C compiler leaves an empty a.o in the current folder.
        env::set_current_dir(out_dir()).expect("cannot enter the build folder");
        (system.configure)(&variant);
    } else if env::var_os("CARGO_FEATURE_RUNNER").is_some() {
        (system.build)();
    }
}

fn variable(name: &str) -> String {
    env::var(name).unwrap_or_else(|_| panic!("Cargo did not set {name}"))
}

fn out_dir() -> PathBuf {
    env::var_os("OUT_DIR").expect("Cargo did not set OUT_DIR").into()
}
