//! Programs that choose their behaviour by the allocator.

use std::fs;

use super::{doctor, found, ids, report};
use crate::support::install::{install, whose_malloc};
use crate::support::{Run, compile, mishim, scratch};

#[test]
fn sharp_gets_the_remedy_that_its_version_knows() {
    let versions = [
        (
            "node_modules/sharp/dist/utility.cjs",
            "MALLOC_ARENA_MAX _isUsingJemalloc",
            "MALLOC_ARENA_MAX=2",
        ),
        (
            "node_modules/.pnpm/node_modules/sharp/lib/utility.js",
            "_isUsingJemalloc",
            "sharp.concurrency(",
        ),
    ];
    for (source, text, remedy) in versions {
        let folder = scratch();
        let node = install(&whose_malloc(&[]), folder.path().join("bin/node"));
        let [source, script] = [source, "src/app.js"].map(|it| folder.path().join("app").join(it));
        for (file, text) in [(&source, text), (&script, "")] {
            fs::create_dir_all(file.parent().unwrap()).unwrap();
            fs::write(file, text).unwrap();
        }
        let by_script = report(doctor(&node).arg(&script));
        assert!(found(&by_script, "sharp-one-thread", "advice").contains(remedy));
        assert_eq!(by_script["preloadable"], true);
        assert!(!ids(&report(&mut doctor(&node))).contains(&"sharp-one-thread"));

        let mut run = mishim(["run", "--"]);
        run.arg(&node).current_dir(script.parent().unwrap()).succeeds().says(remedy);
        let is_quiet = run.env("MALLOC_ARENA_MAX", "2").succeeds().stderr.is_empty();
        assert_eq!(is_quiet, remedy.contains("ARENA"));
    }
}

#[test]
fn a_weak_reference_to_jemalloc_is_reported() {
    let folder = scratch();
    let source = folder.path().join("looks.c");
    let text = "int mallctl(void) __attribute__((weak)); int main(void) { return mallctl != 0; }";
    fs::write(&source, text).unwrap();
    let report = report(&mut doctor(compile(&source, &[])));
    assert!(found(&report, "looks-for-allocator", "cause").contains("jemalloc"));
}
