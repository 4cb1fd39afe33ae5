//! Keeping watch on a whole service: its snapshots by time and by size, and its pages.

use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use super::memory_alarm::MemoryAlarm;
use super::monitor::{Monitor, prometheus};
use super::recording::{Ending, Metric, Profile, pprof};
use super::series::Series;
use crate::runner::base::http::{Page, Server};
use crate::runner::base::output::{self, printable};
use crate::runner::os::process_tree::{self, Process};
use crate::runner::os::signals::Blocked;

/// Each is answered with a profile of one session as it stands.
pub type Requests = Receiver<Sender<Profile>>;

/// The sessions that make up one profile.
#[derive(Clone)]
pub struct Sessions {
    /// The process whose tree they cover.
    pub root: u32,
    lists: Arc<Mutex<Lists>>,
}

#[derive(Default)]
struct Lists {
    open: Vec<Sender<Sender<Profile>>>,
    closed: Vec<Profile>,
}

impl Sessions {
    pub fn under(root: u32) -> Self {
        Self { root, lists: Arc::default() }
    }

    fn lists(&self) -> MutexGuard<'_, Lists> {
        self.lists.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn open(&self) -> Requests {
        let (sender, requests) = mpsc::channel();
        self.lists().open.push(sender);
        requests
    }

    pub fn add_closed(&self, profile: Profile) {
        self.lists().closed.push(profile);
    }

    /// None until a session has begun.
    pub fn now(&self) -> Option<Profile> {
        let family = process_tree::family(self.root);
        let (mut lists, (sender, answers)) = (self.lists(), mpsc::channel());
        lists.open.retain(|session| session.send(sender.clone()).is_ok());
        let closed = lists.closed.clone();
        drop((lists, sender));
        let mut profile = Profile::merged(answers.into_iter().chain(closed).collect())?;
        add_other_processes(&mut profile, self.root, &family);
        Some(profile)
    }
}

/// An idle master, or a program that the shim cannot reach, is part of the tree's size too. List
/// `family` before taking the profile, or a worker that begins meanwhile would pass for such a one.
pub fn add_other_processes(profile: &mut Profile, root: u32, family: &[Process]) {
    let running = profile.processes.iter().filter(|it| it.ending == Ending::Running);
    let known: Vec<_> = running.filter(|it| !it.resident.is_empty()).map(|it| it.pid).collect();
    let is_runner = |it: &Process| it.pid == root && it.name == "mishim";
    let others = family.iter().filter(|it| !known.contains(&it.pid) && !is_runner(it));
    profile.other_pss_bytes = others.map(Process::memory).sum();
}

#[derive(Default)]
pub struct Guard {
    pub series: Option<Series>,
    pub every: Option<Duration>,
    pub alarm: Option<MemoryAlarm>,
}

impl Guard {
    pub fn during<T>(self, sessions: &Sessions, work: impl FnOnce() -> T) -> T {
        let (still_working, ended) = mpsc::channel();
        thread::scope(|scope| {
            if self.series.is_some() {
                let _inherited = Blocked::all();
                let started =
                    thread::Builder::new().spawn_scoped(scope, || self.run(sessions, ended));
                started.err().inspect(|error| output::warn(format!("no snapshots: {error}")));
            }
            let _ends_the_thread: Sender<()> = still_working;
            work()
        })
    }

    fn run(self, sessions: &Sessions, ended: Receiver<()>) {
        let Self { series: Some(mut series), every, mut alarm } = self else { return };
        let (mut next_turn, mut next_look) = (every.map(|it| Instant::now() + it), Instant::now());
        loop {
            let next = next_turn.into_iter().chain(alarm.as_ref().map(|_| next_look)).min();
            let wait =
                next.map_or(Duration::MAX, |it| it.saturating_duration_since(Instant::now()));
            if ended.recv_timeout(wait) != Err(RecvTimeoutError::Timeout) {
                return;
            }
            if let Some((turn, every)) =
                next_turn.zip(every).filter(|(it, _)| Instant::now() >= *it)
            {
                sessions.now().inspect(|profile| _ = series.save(profile));
                // A slow snapshot must leave time for the runner's other work.
                next_turn = Some((turn + every).max(Instant::now() + every / 2));
            }
            let Some(alarm) = alarm.as_mut().filter(|_| Instant::now() >= next_look) else {
                continue;
            };
            let (reason, pause) = alarm.look(sessions.root);
            next_look = Instant::now() + pause;
            let Some(reason) = reason else { continue };
            let saved = sessions.now().and_then(|mut profile| {
                profile.notes.push(format!("this snapshot was taken because {reason}."));
                series.save(&profile)
            });
            match saved {
                Some(path) => {
                    output::warn(printable(&format!("{reason}; saved {}", path.display())))
                }
                None => alarm.rearm(),
            }
        }
    }
}

/// Serves the pages for as long as the runner lives.
pub fn serve(server: Server, sessions: &Sessions, service: Option<String>) -> Result<()> {
    let (sessions, monitor) = (sessions.clone(), Monitor::of_tree(Some(sessions.root)));
    let heap = move || {
        let mut profile = sessions.now().unwrap_or_default();
        ensure!(!profile.processes.is_empty(), "no process has been sampled yet");
        profile.forget_the_dead();
        // Arguments can hold secrets, and notes quote them.
        profile.command.truncate(1);
        let mut content = Vec::new();
        pprof::write(&profile, None, Metric::Live, Vec::new(), &mut content)?;
        Ok(content)
    };
    let heap = Page::new("/debug/pprof/heap", "application/octet-stream", heap);
    let pages = vec![prometheus::page(monitor, service), heap];
    output::warn(server.describe(&pages)?);
    let _inherited = Blocked::all();
    thread::Builder::new()
        .spawn(|| server.serve(pages).map_err(|error| output::warn(format!("{error:#}"))))?;
    Ok(())
}
