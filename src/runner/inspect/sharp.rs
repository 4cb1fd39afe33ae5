//! sharp, Node's image library, which keeps to one thread an image unless it recognises the allocator.

use std::path::{Path, PathBuf};

use super::{Finding, Severity};

pub const FINDING: &str = "sharp-one-thread";
const VARIABLE: &str = "MALLOC_ARENA_MAX";
const RUNTIMES: [&str; 4] = ["node", "nodejs", "bun", "deno"];
/// Where npm, Yarn and pnpm put it.
const PLACES: [&str; 2] = ["node_modules/sharp", "node_modules/.pnpm/node_modules/sharp"];
/// Where its versions make the choice.
const SOURCES: [&str; 2] = ["lib/utility.js", "dist/utility.cjs"];

/// `paths` are the working folder and the scripts, above which Node would look for the package.
pub fn finding(
    executable: &Path,
    paths: impl FnOnce() -> Vec<PathBuf>,
    is_set: impl Fn(&str) -> bool,
) -> Option<Finding> {
    let name = executable.file_name()?;
    (cfg!(target_os = "linux") && RUNTIMES.iter().any(|it| name == *it)).then_some(())?;
    let paths = paths();
    let mut packages = paths
        .iter()
        .flat_map(|path| path.ancestors())
        .flat_map(|it| PLACES.map(|place| it.join(place)));
    let package = packages.find(|package| package.is_dir())?;
    let source =
        SOURCES.iter().find_map(|file| std::fs::read_to_string(package.join(file)).ok())?;
    let advice = match source.contains(VARIABLE) {
        _ if !source.contains("_isUsingJemalloc") => return None,
        true if is_set(VARIABLE) => return None,
        true => format!("to let it use every core, set {VARIABLE}=2"),
        false => {
            "to let it use every core, call sharp.concurrency(os.availableParallelism())".into()
        }
    };
    let cause = "sharp takes the shim for glibc's allocator, and so keeps to one thread an image";
    Some(Severity::Warning.finding(FINDING, cause, advice))
}
