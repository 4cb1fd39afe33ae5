//! Compiles the two instruments of the runner, which need nothing but libc.

use std::env;
use std::path::Path;
use std::process::Command;

use crate::variable;

const FOLDER: &str = "src/runner/measure/instruments";

pub fn build() {
    for (name, kind) in [("stopwatch", "bin"), ("probe", "cdylib")] {
        let source = format!("{FOLDER}/{name}.rs");
        println!("cargo:rerun-if-changed={source}");
        let status = Command::new(variable("RUSTC"))
            .args([&source, "--edition=2024", "--crate-type", kind])
            .args(["-Copt-level=s", "-Cpanic=abort", "-Clto", "-Cstrip=symbols"])
            // Before glibc 2.34, `dlsym` has a library of its own.
            .args(["-lc", "-ldl"])
            .args(env::var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")))
            .args(["--target", &variable("TARGET"), "-o"])
            .arg(Path::new(&variable("OUT_DIR")).join(name))
            .status()
            .expect("cannot start rustc");
        assert!(status.success(), "building {source} failed");
    }
}
