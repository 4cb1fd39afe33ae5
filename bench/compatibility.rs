//! Runs every case in shim-tests/compat/ on each allocator, and rewrites the table in
//! docs/compatibility.md.
#![allow(dead_code, unused_imports, reason = "the tests and the benchmarks use the rest")]

#[path = "../shim-tests/compat/harness/mod.rs"]
mod harness;
mod inputs;
#[path = "../shim-tests/support/mod.rs"]
mod support;
mod workshop;

use std::fs;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use harness::{Case, allocator_of, case_names, is_sanitized, passed};
use inputs::builds;
use support::{Outcome, RUNNER, Run, is_root, library, scratch};
use workshop::Workshop;

const PAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/compatibility.md");
/// All that follows this line of the page is replaced.
const MARKER: &str = "<!-- cargo bench --bench compatibility writes the rest of this page. -->\n";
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
        _ if outcome.status.code() == Some(124) || outcome.stdout.contains("no progress") => {
            "hangs"
        }
        Some(libc::SIGALRM) => "hangs",
        None | Some(0) => "fails",
        Some(_) => "crashes",
    }
}

fn installed(workshop: &Workshop, file: &str, package: &str) -> Result<PathBuf> {
    // The compiler knows which of several architectures' libraries is ours.
    let path = workshop.run(&format!("cc -print-file-name={file}"))?;
    fs::canonicalize(path.trim())
        .with_context(|| format!("{file} is missing; Debian has it in {package}"))
}

fn columns(workshop: &Workshop) -> Result<Vec<Column>> {
    builds::plain_mimalloc(workshop)?;
    let jemalloc = installed(workshop, "libjemalloc.so.2", "libjemalloc2")?;
    let tcmalloc = installed(workshop, "libtcmalloc_minimal.so.4", "libtcmalloc-minimal4")?;
    let through_runner = [RUNNER, "run", "--"].map(String::from).into();
    Ok(vec![
        Column { title: "glibc", prefix: vec![], library: None },
        Column::preloading("mimalloc 3.7.3", workshop.path(builds::PLAIN_MIMALLOC), &[]),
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
    let case = &Case::build(name);
    std::thread::scope(|scope| {
        let runs: Vec<_> =
            columns.iter().map(|column| scope.spawn(|| column.verdict(name, case))).collect();
        runs.into_iter().map(|run| run.join().unwrap()).collect()
    })
}

fn table(columns: &[Column]) -> Result<String> {
    let names = case_names();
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

fn conditions(workshop: &Workshop) -> Result<String> {
    let pages =
        fs::read_to_string("/sys/kernel/mm/transparent_hugepage/enabled").unwrap_or_default();
    let packages =
        workshop.run("dpkg-query --show libjemalloc2 libtcmalloc-minimal4").unwrap_or_default();
    let facts = [
        workshop.run("uname -srm")?,
        workshop.run("getconf GNU_LIBC_VERSION")?,
        format!("transparent huge pages `{}`", pages.split(['[', ']']).nth(1).unwrap_or("never")),
    ];
    let facts = facts.iter().map(|fact| fact.trim()).chain(packages.lines());
    Ok(format!("Run as root on {}.\n", facts.collect::<Vec<_>>().join(", ").replace('\t', " ")))
}

fn main() -> Result<()> {
    if !std::env::args().any(|argument| argument == "--bench") {
        eprintln!("The table is made only under `cargo bench --bench compatibility`.");
        return Ok(());
    }
    ensure!(is_root(), "one case needs root, for its chroot");
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).with_file_name("mishim-bench");
    let workshop = Workshop::open(&folder, Path::new(RUNNER), None)?;
    let results = format!("{}\n{}", conditions(&workshop)?, table(&columns(&workshop)?)?);
    let page = fs::read_to_string(PAGE).context(PAGE)?;
    let (prose, _) = page.split_once(MARKER).with_context(|| format!("{PAGE} lacks {MARKER}"))?;
    workshop::write_whole(Path::new(PAGE), format!("{prose}{MARKER}\n{results}").as_bytes())
}
