//! Checks of the builds for other platforms. `.ci/cross` makes those builds and then runs this.

#[allow(dead_code, unused_imports, unused_macros, reason = "the native tests use the rest")]
mod support;

mod cross {
    mod arm;
    mod macos;
}

use std::path::{Path, PathBuf};

/// The runner that `.ci/dist` has built for Linux, or `.ci/cross` for macOS.
fn runner_for(target: &str) -> PathBuf {
    let builds = Path::new(env!("CARGO_MANIFEST_DIR")).join("target/cross");
    let profile = if target.contains("linux") { "release" } else { "debug" };
    let runner = builds.join(target).join(profile).join("mishim");
    assert!(runner.exists(), "there is no {}; run .ci/cross", runner.display());
    runner
}
