//! The sessions of `profile --pid`. Each has a thread, since an idle process is slow to join.

use std::collections::HashSet;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};
use std::thread::{self, Scope};
use std::time::Duration;

use anyhow::{Error, Result};

use crate::protocol::profile::extension_bytes;
use crate::runner::os::memory;
use crate::runner::profile::background;
use crate::runner::profile::capture::Capture;
use crate::runner::profile::guard::Sessions;
use crate::runner::profile::recording::Ending;
use crate::runner::profile::tables::{self, Plan, Start};
use crate::runner::session::attach::Target;
use crate::runner::session::{Session, members};

const RENEWAL: Duration = Duration::from_millis(100);
const LAPSED: &str = "the runner was held up for too long, so sampling ended early.";

pub struct Members {
    pub command: Vec<String>,
    pub is_over: AtomicBool,
    plan: Plan,
    sessions: Sessions,
    /// That of the first session, so that all have one clock.
    start: OnceLock<Start>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// The processes that are being sampled, or waited for.
    active: HashSet<u32>,
    sessions: HashSet<members::SessionId>,
    has_begun: bool,
    has_root_left: bool,
    idle: Vec<u32>,
    errors: Vec<Error>,
}

impl Members {
    pub fn new(plan: Plan, command: Vec<String>, sessions: Sessions) -> Self {
        let (is_over, start, state) = Default::default();
        Self { command, is_over, plan, sessions, start, state }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn cover(&self, pid: u32) -> bool {
        members::of_process(pid).iter().any(|(id, _)| self.state().sessions.contains(id))
    }

    pub fn have_begun(&self) -> bool {
        self.state().has_begun
    }

    pub fn are_done(&self, is_root_running: bool) -> bool {
        let state = self.state();
        state.has_root_left || (!is_root_running && !state.active.contains(&self.sessions.root))
    }

    /// The processes that never allocated, and what went wrong with others.
    pub fn leftovers(&self) -> (Vec<u32>, Vec<Error>) {
        let State { mut idle, errors, .. } = std::mem::take(&mut *self.state());
        idle.sort_unstable();
        (idle, errors)
    }

    pub fn add<'a>(&'a self, scope: &'a Scope<'a, '_>, target: Target) {
        let (pid, is_root) = (target.pid, target.pid == self.sessions.root);
        let end = move |result: Result<()>| {
            let mut state = self.state();
            state.active.remove(&pid);
            state.has_root_left |= is_root;
            // A brief child that has gone is no news.
            state.errors.extend(
                result.err().filter(|_| is_root || memory::peak_resident_bytes(pid).is_some()),
            );
        };
        self.state().active.insert(pid);
        if let Err(error) =
            thread::Builder::new().spawn_scoped(scope, move || end(self.sample(&target)))
        {
            end(Err(error.into()));
        }
    }

    fn pause(&self, time: Duration) -> bool {
        thread::sleep(time);
        !self.is_over.load(SeqCst)
    }

    fn sample(&self, target: &Target) -> Result<()> {
        let pid = target.pid;
        let others = if pid == self.sessions.root { 0 } else { u64::from(pid) };
        let plan = Plan { seed: self.plan.seed.wrapping_add(others), ..self.plan };
        let prepare = |session: &Session| {
            self.state().sessions.insert(session.id());
            tables::initialize(session, &plan, *self.start.get_or_init(Start::now))
        };
        let Some(session) =
            target.attach(extension_bytes(plan.table_bytes as usize), prepare, |time| {
                self.pause(time)
            })?
        else {
            self.state().idle.push(pid);
            return Ok(());
        };
        let mut capture = Capture::new(&session, self.command.clone())?;
        capture.attached_pid = Some(pid);
        let requests = self.sessions.open();
        self.state().has_begun = true;
        // The children that a descendant has forked may outlive it.
        let has_heirs = || {
            let is_member =
                |pid| members::of_process(pid).iter().any(|(id, _)| *id == session.id());
            pid != self.sessions.root
                && session.snapshot().processes.iter().filter_map(|it| it.pid).any(is_member)
        };
        let has_lapsed = background::during(&mut capture, requests, || {
            while self.pause(RENEWAL) && (target.is_running() || has_heirs()) {
                if !target.renew(&session) {
                    return true;
                }
            }
            false
        });
        let mut profile = capture.now_and_then(|| Target::release(&session));
        for process in profile.processes.iter_mut().filter(|process| process.skipped_exit) {
            // One that has left the session and lives on was not killed.
            if memory::peak_resident_bytes(process.pid).is_some() {
                let is_same = if process.pid == pid { target.is_running() } else { has_lapsed };
                process.ending = if is_same { Ending::Running } else { Ending::Replaced };
                process.skipped_exit = false;
            }
        }
        profile.notes.extend(has_lapsed.then(|| LAPSED.into()));
        self.sessions.add_closed(profile);
        Ok(())
    }
}
