//! The inner Cargo run, which compiles this same package as the library.

use std::hash::{DefaultHasher, Hasher};
use std::process::Command;
use std::{env, fs};

use crate::{out_dir, variable};

/// Set for the inner run, where it turns on `cfg(preload)`.
pub const VARIANT: &str = "MISHIM_BUILD_PRELOAD";

/// An absolute path in which outer builds with the same flags can share the inner one.
const FOLDER: &str = "PRELOAD_TARGET_DIR";

/// No constructor, no advice of its own, no sampler of its own. A batch of another thread's blocks
/// joins an abandoned page without being walked.
pub const MIMALLOC_OPTIONS: &[&str] =
    &["MI_PRIM_HAS_PROCESS_ATTACH=1", "MI_NO_THP=1", "MI_PROFILE=0", "MI_BATCH_SPLICE=1"];

/// Builds one variant as `OUT_DIR/file_name`, with its hash beside it.
/// `defines` are further `NAME=VALUE`s for mimalloc, and `c_flags` outrank the user's.
pub fn build(variant: &str, file_name: &str, defines: &[String], c_flags: &str) {
    for input in ["src/lib.rs", "src/protocol", "src/shim", "Cargo.lock"] {
        println!("cargo:rerun-if-changed={input}");
    }
    let target = variable("TARGET");
    // Of the variables that `cc` takes flags from, this comes last.
    let last_flags = format!("CFLAGS_{target}");
    for name in ["CC", "CFLAGS", &last_flags, FOLDER] {
        println!("cargo:rerun-if-env-changed={name}");
    }
    let c_flags = format!("{} {c_flags}", env::var(&last_flags).unwrap_or_default());
    let folder = env::var_os(FOLDER).map_or_else(|| out_dir().join("preload"), Into::into);
    let status = Command::new(variable("CARGO"))
        .args(["rustc", "--lib", "--crate-type=cdylib", "--locked", "--profile=shim"])
        .args(["--no-default-features", "--features=shim", "--target", &target, "--target-dir"])
        .arg(&folder)
        // Linux links the adapter's copy of mimalloc, so that one need not be optimised.
        .args(
            (variant == "linux")
                .then_some("--config=profile.shim.package.libmimalloc-sys.opt-level=0"),
        )
        .env(VARIANT, variant)
        .env("MIMALLOC_DEFINES", [MIMALLOC_OPTIONS.join(" "), defines.join(" ")].join(" "))
        .env(last_flags, c_flags)
        .env("CARGO_ENCODED_RUSTFLAGS", rustflags())
        .env("CARGO_BUILD_BUILD_DIR", &folder)
        .env_remove("RUSTC_WORKSPACE_WRAPPER")
        .status()
        .expect("cannot start Cargo to build the preload library");
    assert!(status.success(), "building the preload library failed");

    let result = out_dir().join(file_name);
    let built = folder.join(target).join("shim/libmishim");
    let content = fs::read(built.with_extension(result.extension().unwrap_or_default()))
        .expect("cannot read the preload library");
    let mut hasher = DefaultHasher::new();
    hasher.write(&content);
    let hash = format!("{:016x}", hasher.finish());
    fs::write(result, content)
        .and_then(|()| fs::write(out_dir().join(format!("{file_name}.hash")), hash))
        .expect("cannot copy the preload library");
}

/// The user's choice of processor and linker. Coverage, sanitizers and the like would break a
/// library that has no runtime.
fn rustflags() -> String {
    let all = env::var("CARGO_ENCODED_RUSTFLAGS").unwrap_or_default().replace("-C\x1f", "-C");
    let kept = ["-Ctarget-cpu", "-Clinker", "--remap-path-prefix="];
    let flags = all.split('\x1f').filter(|flag| kept.iter().any(|start| flag.starts_with(start)));
    flags.collect::<Vec<_>>().join("\x1f")
}
