//! `mishim profile --pid`: a session in each process of the tree, and one profile of them all.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::atomic::Ordering::SeqCst;
use std::thread::{self, Scope};
use std::time::{Duration, Instant, SystemTime};

use anyhow::Result;

use super::Args;
use super::member::Members;
use crate::runner::base::files::OutputFile;
use crate::runner::base::output::{self, clipped};
use crate::runner::base::units;
use crate::runner::os::signals::Blocked;
use crate::runner::os::{inherited, process_tree};
use crate::runner::profile::guard::Sessions;
use crate::runner::profile::publish::{publish, unused_name};
use crate::runner::profile::recording::{self, Profile};
use crate::runner::profile::tables;
use crate::runner::session::attach::Target;

const LOOK_INTERVAL: Duration = Duration::from_millis(50);
/// How often the tree is searched for programs that have been executed since.
const SEARCH_INTERVAL: Duration = Duration::from_millis(500);
/// After this long without an answer, the user hears why nothing is happening.
const PATIENCE: Duration = Duration::from_secs(2);
const ENDING_SIGNALS: [libc::c_int; 4] = [libc::SIGHUP, libc::SIGINT, libc::SIGQUIT, libc::SIGTERM];
const MOST_NOTES: usize = 3;

struct Search<'a> {
    args: &'a Args,
    root: u32,
    tick_length: u64,
    /// The programs that have been tried, by process.
    tried: HashSet<(u32, Option<PathBuf>)>,
    refusals: Vec<String>,
}

impl Search<'_> {
    fn open(&self, pid: u32) -> Result<Target> {
        Target::open(pid, self.tick_length, !self.args.ignore_seccomp)
    }

    /// A child that is forked during sampling is in its parent's session already.
    fn new_descendants(&mut self, members: &Members) -> Vec<Target> {
        if self.args.no_children {
            return Vec::new();
        }
        let family = process_tree::family(self.root).into_iter();
        let programs = family.filter(|it| it.pid != self.root && it.resident_bytes() > 0);
        let programs = programs.map(|it| (it.pid, it.executable()));
        let earlier = std::mem::replace(&mut self.tried, programs.collect());
        let new = self.tried.difference(&earlier).filter(|(pid, _)| !members.cover(*pid));
        let mut targets = Vec::new();
        for (pid, _) in new {
            match self.open(*pid) {
                Ok(target) => targets.push(target),
                Err(_) if process_tree::Process::read(*pid).is_none() => {}
                Err(error) => self.refusals.push(format!("left out: {error:#}.")),
            }
        }
        self.refusals.truncate(MOST_NOTES);
        targets
    }
}

pub fn profile(args: &Args, pid: u32) -> Result<()> {
    let path = args.output.clone().unwrap_or_else(|| unused_name(pid).into());
    let (file, sessions) = (OutputFile::check(&path)?, Sessions::under(pid));
    let members = Members::new(args.plan(), command_of(pid), sessions.clone());
    let tick_length = tables::measure_tick();
    let mut search =
        Search { args, root: pid, tick_length, tried: HashSet::new(), refusals: Vec::new() };
    // A service may be started by a program that has no library, and be worth sampling all the same.
    let (root, descendants) = (search.open(pid), search.new_descendants(&members));
    let root = match root {
        Err(error) if descendants.is_empty() => return Err(error),
        root => root
            .inspect_err(|error| search.refusals.insert(0, format!("left out: {error:#}.")))
            .ok(),
    };
    let guard = args.guard(&path, &sessions)?;
    let (began, signals) = (Instant::now(), Blocked::all());
    let targets = root.into_iter().chain(descendants).collect();
    thread::scope(|scope| {
        guard.during(&sessions, || follow(scope, &mut search, &members, targets, &signals));
        members.is_over.store(true, SeqCst);
    });

    let (idle, mut errors) = members.leftovers();
    let Some(mut profile) = sessions.now() else {
        if !errors.is_empty() {
            return Err(errors.remove(0));
        }
        let idle = without_samples(args, pid, members.command, began.elapsed());
        idle.notes.iter().for_each(output::warn);
        return recording::file::save(&idle, &file);
    };
    let errors = errors.iter().take(MOST_NOTES).map(|error| format!("left out: {error:#}."));
    let idle: Vec<_> = idle.iter().map(u32::to_string).collect();
    let idle = (!idle.is_empty()).then(|| {
        format!("left out, since they made no allocation: {}.", clipped(&idle.join(", "), 80))
    });
    profile.notes.extend(search.refusals.into_iter().chain(errors).chain(idle));
    publish(profile, &file, &path)
}

/// Returns when the time is up, a signal has come or the root has ended.
fn follow<'a>(
    scope: &'a Scope<'a, '_>,
    search: &mut Search,
    members: &'a Members,
    mut targets: Vec<Target>,
    signals: &Blocked,
) {
    let (pid, length) = (search.root, search.args.duration.unwrap_or(Duration::MAX));
    let (began, mut searched) = (Instant::now(), Instant::now());
    let (mut has_explained, mut has_announced) = (false, false);
    let program = || process_tree::Process::read(pid).and_then(|it| it.program());
    let first_program = program();
    loop {
        targets.into_iter().for_each(|target| members.add(scope, target));
        let left = length.saturating_sub(began.elapsed());
        let signal = signals.next(LOOK_INTERVAL.min(left)).map(|received| received.signal);
        let ends = |signal| ENDING_SIGNALS.contains(&signal) && !inherited::is_ignored(signal);
        if members.have_begun() && !std::mem::replace(&mut has_announced, true) {
            let until =
                search.args.duration.map(|it| format!("for {}", units::duration(it.as_secs_f64())));
            output::warn(format!(
                "sampling process {pid} {}",
                until.as_deref().unwrap_or("until Ctrl-C")
            ));
        }
        if signal.is_some_and(ends)
            || left.is_zero()
            || members.are_done(program() == first_program)
        {
            return;
        }
        if !has_announced
            && began.elapsed() > PATIENCE
            && !std::mem::replace(&mut has_explained, true)
        {
            output::warn(format!("waiting for process {pid} to allocate"));
        }
        targets = Vec::new();
        if searched.elapsed() > SEARCH_INTERVAL {
            (targets, searched) = (search.new_descendants(members), Instant::now());
        }
    }
}

fn command_of(pid: u32) -> Vec<String> {
    let words = std::fs::read(format!("/proc/{pid}/cmdline")).unwrap_or_default();
    String::from_utf8_lossy(&words).trim_end_matches('\0').split('\0').map(str::to_owned).collect()
}

fn without_samples(args: &Args, pid: u32, command: Vec<String>, time: Duration) -> Profile {
    let idle = format!(
        "process {pid} made no call to the shim's malloc in {}, so the profile is empty.",
        units::duration(time.as_secs_f64())
    );
    let started = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().saturating_sub(time);
    Profile {
        command,
        started_unix_ns: started.as_nanos() as u64,
        duration_ns: time.as_nanos() as u64,
        sample_bytes: args.plan().sample_bytes,
        attached: true,
        notes: vec![idle],
        ..Profile::default()
    }
}
