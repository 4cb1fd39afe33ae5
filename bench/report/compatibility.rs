//! The table of every case in shim-tests/compat/ on each allocator.

use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;

use anyhow::{Result, ensure};

use crate::harness::machine;
use crate::harness::work_dir::WorkDir;
use crate::inputs::builds;
use crate::support::cases::{Case, allocator_of, case_names, is_sanitized, passed};
use crate::support::{Outcome, RUNNER, Run, is_root, library, scratch};

const INTRODUCTION: &str = "\
# The compatibility cases on each allocator

`sudo -E cargo bench -- --compatibility` writes this page. It needs `g++`, `libjemalloc2` and
`libtcmalloc-minimal4`, and root for one case.

Each cell is one run of a program in `shim-tests/compat/`, so a race can pass by luck. The other
allocators are preloaded with their defaults, and mimalloc is built from the sources that mishim uses.
\"mishim, at once\" is the bare library with `MISHIM_START_AFTER=0`.

The cases were written to find where an allocator departs from glibc, and mishim was fixed until it
passed them. The totals therefore do not say how often real programs break, and several cases ask
for things that the other allocators never promise.
";
const PASSED: &str = "ok";

struct Column {
    title: &'static str,
    prefix: Vec<String>,
    /// What must serve `malloc`, or a failed preload would pass every case.
    library: Option<PathBuf>,
}

impl Column {
    fn preloading(title: &'static str, library: PathBuf, variables: &[&str]) -> Self {
        let preload = format!("LD_PRELOAD={}", library.display());
        let words = [&["env", &preload], variables].concat();
        Self {
            title,
            prefix: words.into_iter().map(String::from).collect(),
            library: Some(library),
        }
    }

    fn verdict(&self, name: &str, case: &Case) -> Result<&'static str> {
        let outcome = case.command(&self.prefix, scratch().path()).finishes();
        if !passed(&outcome) {
            return Ok(kind_of_failure(&outcome));
        }
        let found = allocator_of(&outcome);
        let in_use = self.library.as_deref().is_none_or(|library| found == Some(library));
        ensure!(in_use || is_sanitized(name), "{} was not in use\n{outcome}", self.title);
        Ok(PASSED)
    }
}

fn kind_of_failure(outcome: &Outcome) -> &'static str {
    // A case reports how its children ended, and `timeout` exits with 124.
    let child = outcome.stdout.split_once("status 0x").map(|(_, status)| status.trim_end());
    let child = child.and_then(|status| i32::from_str_radix(status, 16).ok());
    match outcome.status.signal().or(child.map(|status| status & 0x7f)) {
        _ if outcome.status.code() == Some(124) => "hangs",
        Some(libc::SIGALRM) => "hangs",
        None | Some(0) => "fails",
        Some(_) => "crashes",
    }
}

fn columns(work: &WorkDir) -> Result<Vec<Column>> {
    builds::plain_mimalloc(work)?;
    let (jemalloc, tcmalloc) = (builds::jemalloc(work)?, builds::tcmalloc(work)?);
    let through_runner = [RUNNER, "run", "--"].map(String::from).into();
    Ok(vec![
        Column { title: "glibc", prefix: vec![], library: None },
        Column::preloading("mimalloc 3.7.3", work.path(builds::PLAIN_MIMALLOC), &[]),
        Column::preloading("jemalloc", jemalloc, &[]),
        Column::preloading("tcmalloc", tcmalloc, &[]),
        Column { title: "mishim run", prefix: through_runner, library: Some(library().into()) },
        Column::preloading("mishim, at once", library().into(), &["MISHIM_START_AFTER=0"]),
    ])
}

fn row(first: &str, cells: impl Iterator<Item = impl AsRef<str>>) -> String {
    cells.fold(format!("| {first} |"), |row, cell| format!("{row} {} |", cell.as_ref())) + "\n"
}

/// Side by side, so that the waits for those that hang overlap.
fn verdicts(columns: &[Column], name: &str) -> Result<Vec<&'static str>> {
    let case = &Case::build("compat", name);
    std::thread::scope(|scope| {
        let runs: Vec<_> =
            columns.iter().map(|column| scope.spawn(|| column.verdict(name, case))).collect();
        runs.into_iter().map(|run| run.join().unwrap()).collect()
    })
}

fn table(columns: &[Column]) -> Result<String> {
    let names = case_names("compat");
    let (mut rows, mut passes) = (String::new(), vec![0; columns.len()]);
    for name in &names {
        let verdicts = verdicts(columns, name)?;
        for (count, &verdict) in passes.iter_mut().zip(&verdicts) {
            *count += usize::from(verdict == PASSED);
        }
        let marked = |&verdict: &&str| {
            if verdict == PASSED { verdict.into() } else { format!("**{verdict}**") }
        };
        let line = row(&format!("`{name}`"), verdicts.iter().map(marked));
        eprint!("{line}");
        rows += &line;
    }
    Ok(row("Case", columns.iter().map(|column| column.title))
        + &row("---", columns.iter().map(|_| "---"))
        + &row(
            &format!("**Passed, of {}**", names.len()),
            passes.iter().map(|count| format!("**{count}**")),
        )
        + &rows)
}

fn conditions(work: &WorkDir) -> String {
    let packages = work.run("dpkg-query --show libjemalloc2 libtcmalloc-minimal4");
    let packages = packages.unwrap_or_default().trim().replace('\t', " ").replace('\n', ", ");
    format!("Run as root on {}; {packages}.\n", machine::description())
}

pub fn publish(work: &WorkDir) -> Result<()> {
    ensure!(is_root(), "one case needs root, for its chroot");
    let page = format!("{INTRODUCTION}\n{}\n{}", conditions(work), table(&columns(work)?)?);
    super::write(&super::published("compatibility.md"), &page)
}
