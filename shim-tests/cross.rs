//! Checks of the builds for other platforms. `.ci/cross` makes those builds and then runs this.

#[allow(dead_code, unused_imports, unused_macros, reason = "the native tests use the rest")]
mod support;

mod cross {
    mod arm;
    mod macos;
}

use std::path::{Path, PathBuf};

/// The runner that `.ci/cross` has built for `target`.
fn runner_for(target: &str) -> PathBuf {
    let builds = Path::new(env!("CARGO_TARGET_TMPDIR")).parent().unwrap();
    let runner = builds.join(target).join("debug/mishim");
    assert!(runner.exists(), "there is no {}; run .ci/cross", runner.display());
    runner
}
