//! Resident memory over time: through a load, and then through idleness.

use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};
use std::{fs, thread};

use anyhow::{Context, Result, anyhow, ensure};
use rustix::process::{Pid, Signal, kill_process};

use super::candidates::{
    BOOST, Candidate, GLIBC, GLIBC_LEAN, JEMALLOC, JEMALLOC_LEAN, MISHIM, PLAIN_MIMALLOC, TCMALLOC,
};
use super::interrupt;
use super::record::{Trace, rounded};
use super::work_dir::WorkDir;
use crate::inputs::builds;
use crate::support::WINDOW;

/// Longer than every allocator's delay for returning memory; jemalloc's is ten seconds.
const IDLE_SECONDS: u64 = 12;
const BUSY_INTERVAL: Duration = Duration::from_millis(25);

/// All at their default settings, which favour memory more than `compare`'s do.
pub const AT_DEFAULTS: [Candidate; 6] = [GLIBC, JEMALLOC, TCMALLOC, PLAIN_MIMALLOC, MISHIM, BOOST];
const LEAN_JEMALLOC: &str =
    "MALLOC_CONF=background_thread:true,narenas:2,dirty_decay_ms:1000,muzzy_decay_ms:0";

pub struct Allocator {
    pub name: &'static str,
    /// The words to put before a command.
    prefix: Vec<String>,
    evidence: Evidence,
}

/// What a process maps when it uses an allocator.
enum Evidence {
    Nothing,
    Library(&'static str),
    ShimHeap,
}

pub fn allocators(work: &WorkDir) -> Result<Vec<Allocator>> {
    builds::plain_mimalloc(work)?;
    let runner = work.runner().display().to_string();
    let allocator = |name, words: &[&str], evidence| {
        let prefix = [&["env"], words].concat().into_iter().map(String::from).collect();
        Allocator { name, prefix, evidence }
    };
    let rival = |name, path: PathBuf, library| {
        allocator(name, &[&format!("LD_PRELOAD={}", path.display())], Evidence::Library(library))
    };
    let mut lean_jemalloc = rival(JEMALLOC_LEAN.name, builds::jemalloc(work)?, "libjemalloc");
    lean_jemalloc.prefix.push(LEAN_JEMALLOC.into());
    Ok(vec![
        allocator(GLIBC.name, &[], Evidence::Nothing),
        rival(JEMALLOC.name, builds::jemalloc(work)?, "libjemalloc"),
        allocator(GLIBC_LEAN.name, &["MALLOC_ARENA_MAX=2"], Evidence::Nothing),
        lean_jemalloc,
        rival(TCMALLOC.name, builds::tcmalloc(work)?, "libtcmalloc"),
        rival(PLAIN_MIMALLOC.name, work.path(builds::PLAIN_MIMALLOC), "libmimalloc"),
        allocator(MISHIM.name, &[&runner, "run", "--"], Evidence::ShimHeap),
        allocator(BOOST.name, &[&runner, "run", "--boost", "--"], Evidence::ShimHeap),
    ])
}

impl Allocator {
    pub fn command(&self, work: &WorkDir, program: impl AsRef<Path>) -> Command {
        let mut command = work.command(&self.prefix[0]);
        command.args(&self.prefix[1..]).arg(program.as_ref());
        command
    }

    /// The words to put before a command whose user can reach only the copies in `inner`.
    pub fn prefix_within(&self, outer: &WorkDir, inner: &WorkDir) -> Vec<String> {
        let [from, to] = [outer, inner].map(|work| work.folder.to_string_lossy());
        self.prefix.iter().map(|word| word.replace(&*from, &to)).collect()
    }

    fn serves(&self, process: u32) -> bool {
        let maps = fs::read_to_string(format!("/proc/{process}/maps")).unwrap_or_default();
        let start = |line: &str| u64::from_str_radix(line.split_once('-')?.0, 16).ok();
        match self.evidence {
            Evidence::Nothing => !maps.is_empty(),
            Evidence::Library(name) => maps.contains(name),
            Evidence::ShimHeap => maps.lines().filter_map(start).any(|at| WINDOW.contains(&at)),
        }
    }
}

/// A child that is ended when this is dropped.
pub struct Running(pub Child);

impl Running {
    pub fn start(command: &mut Command) -> Result<Self> {
        command.spawn().map(Self).with_context(|| format!("cannot start {command:?}"))
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = kill_process(Pid::from_child(&self.0), Signal::TERM);
        let _ = self.0.wait();
    }
}

/// One run of one workload. It has the machine to itself until its load is over, and its idle time
/// overlaps the loads of later runs.
pub struct Run<'a> {
    pub allocator: &'a Allocator,
    workload: &'a str,
    turn: MutexGuard<'a, ()>,
}

impl Run<'_> {
    /// Samples `process` and its descendants while `load` runs, and then while they are idle but for
    /// one call of `check_health` a second. That gets what `load` returned, such as open connections.
    pub fn trace<T>(
        self,
        process: u32,
        load: impl FnOnce() -> Result<T>,
        mut check_health: impl FnMut(&mut T) -> Result<()>,
    ) -> Result<Trace> {
        let (start, loaded) = (Instant::now(), AtomicBool::new(false));
        let sample = || [start.elapsed().as_secs_f64(), resident_mib(process)];
        let (mut points, clients) = thread::scope(|scope| {
            let sampler = scope.spawn(|| {
                let mut points = Vec::new();
                while !loaded.load(Relaxed) {
                    let before = Instant::now();
                    points.push(sample());
                    // Reading the PSS of many processes is slow, and must not crowd out the load.
                    thread::sleep(BUSY_INTERVAL.max(4 * before.elapsed()));
                }
                points
            });
            let clients = std::panic::catch_unwind(std::panic::AssertUnwindSafe(load));
            loaded.store(true, Relaxed);
            (sampler.join().unwrap_or_default(), clients)
        });
        let mut clients = clients.map_err(|_| anyhow!("the load failed"))??;
        let in_use = tree(process).into_iter().any(|member| self.allocator.serves(member));
        ensure!(in_use, "{} was not in use", self.allocator.name);
        let load_seconds = start.elapsed().as_secs_f64();
        drop(self.turn);
        let idle_since = Instant::now();
        for second in 1..=IDLE_SECONDS {
            ensure!(!interrupt::happened(), "interrupted");
            points.push(sample());
            check_health(&mut clients)?;
            thread::sleep(Duration::from_secs(second).saturating_sub(idle_since.elapsed()));
        }
        let last @ [_, after_mib] = sample();
        ensure!(after_mib > 0.0, "it ended early");
        points.push(last);
        let points = without_plateaus(&points);
        Ok(Trace {
            workload: self.workload.into(),
            candidate: self.allocator.name.into(),
            after_mib: vec![rounded(after_mib)],
            points: points.map(|[at, mib]| [at - load_seconds, mib].map(hundredths)).collect(),
        })
    }
}

/// Measures each workload on each allocator. Of several rounds, the median one's curve is kept.
pub fn measure_all<W: AsRef<str> + Sync>(
    work: &WorkDir,
    workloads: &[W],
    candidates: &[Candidate],
    rounds: u32,
    measure: impl Fn(&W, Run) -> Result<Trace> + Sync,
) -> Result<Vec<Trace>> {
    let (mut allocators, machine) = (allocators(work)?, Mutex::new(()));
    allocators.retain(|it| candidates.iter().any(|candidate| candidate.name == it.name));
    let once = |workload: &W, allocator| {
        let turn = machine.lock().unwrap_or_else(PoisonError::into_inner);
        ensure!(!interrupt::happened(), "interrupted");
        let name = workload.as_ref();
        measure(workload, Run { allocator, workload: name, turn })
            .with_context(|| format!("{name} on {}", allocator.name))
    };
    let median = |workload, allocator| {
        let mut runs: Vec<_> =
            (0..rounds).map(|_| once(workload, allocator)).collect::<Result<_>>()?;
        let after_mib: Vec<_> = runs.iter().map(|run| run.after_mib[0]).collect();
        eprintln!("{} on {}: {after_mib:.0?} MiB", runs[0].workload, runs[0].candidate);
        runs.sort_by(|a, b| a.after_mib[0].total_cmp(&b.after_mib[0]));
        Ok(Trace { after_mib, ..runs.swap_remove(runs.len() / 2) })
    };
    thread::scope(|scope| {
        let pairs = workloads.iter().flat_map(|it| allocators.iter().map(move |on| (it, on)));
        let threads: Vec<_> = pairs.map(|(it, on)| scope.spawn(move || median(it, on))).collect();
        threads.into_iter().map(|it| it.join().map_err(|_| anyhow!("a run failed"))?).collect()
    })
}

fn tree(process: u32) -> Vec<u32> {
    let children = fs::read_to_string(format!("/proc/{process}/task/{process}/children"));
    let children = children.unwrap_or_default();
    let descendants = children.split_whitespace().filter_map(|id| id.parse().ok()).flat_map(tree);
    descendants.chain([process]).collect()
}

/// For one process, its resident size. For several, what they share counts once. Mapped files are
/// not divided as PSS would do it, since other runs have the same files mapped.
fn resident_mib(process: u32) -> f64 {
    let kib = |process: &u32, file: &str, keys: &[&str]| -> u64 {
        let text = fs::read_to_string(format!("/proc/{process}/{file}")).unwrap_or_default();
        let fields = text.lines().filter_map(|line| line.strip_suffix(" kB")?.split_once(':'));
        let wanted = fields.filter(|(key, _)| keys.contains(key));
        wanted.filter_map(|(_, value)| value.trim().parse::<u64>().ok()).sum()
    };
    let total = match &tree(process)[..] {
        [alone] => kib(alone, "status", &["VmRSS"]),
        all => {
            let own = all.iter().map(|it| kib(it, "smaps_rollup", &["Pss_Anon", "Pss_Shmem"]));
            let files = all.iter().map(|it| kib(it, "status", &["RssFile"]));
            own.sum::<u64>() + files.max().unwrap_or(0)
        }
    };
    total as f64 / 1024.0
}

/// Leaves out the points that a plot would not miss.
fn without_plateaus(points: &[[f64; 2]]) -> impl Iterator<Item = [f64; 2]> {
    let step = points.iter().map(|[_, mib]| mib / 100.0).fold(0.0, f64::max);
    let mut level = f64::MIN;
    let needed = move |&index: &usize| {
        let around = [points[index][1], points.get(index + 1).map_or(f64::MAX, |next| next[1])];
        let differs = around.iter().any(|mib| (mib - level).abs() > step);
        level = if differs { around[0] } else { level };
        differs
    };
    (0..points.len()).filter(needed).map(|index| points[index])
}

fn hundredths(value: f64) -> f64 {
    (value * 100.0).round() / 100.0
}
