//! Starting a session in a process that is already running; see [`crate::protocol::attach`].

mod mailbox;
mod seccomp;

use std::fs::{self, File};
use std::io;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};

use self::mailbox::RemoteMailbox;
use super::{Session, session_file};
use crate::protocol::attach::Answer;
use crate::protocol::profile::clock::ticks;

/// How long sampling outlasts a runner that was killed or stopped.
const LEASE: Duration = Duration::from_secs(2);
const COPY_INTERVAL: Duration = Duration::from_millis(10);
/// The process's thread waits from its offer until our next look.
const LOOK_INTERVAL: Duration = Duration::from_millis(2);
/// The page manager can open the gate again just as we close it.
const ASK_INTERVAL: Duration = Duration::from_millis(100);

pub struct Target {
    pub pid: u32,
    mailbox: RemoteMailbox,
    /// In units of 2^-32 ns.
    tick_length: u64,
}

fn already_profiled(pid: u32) -> String {
    format!("process {pid} is being profiled already; `mishim snapshot {pid}` saves that profile")
}

impl Target {
    /// Writes nothing to the process yet.
    pub fn open(pid: u32, tick_length: u64, checks_seccomp: bool) -> Result<Self> {
        let mailbox = RemoteMailbox::open(pid)?;
        seccomp::check(pid, checks_seccomp)?;
        Ok(Self { pid, mailbox, tick_length })
    }

    fn command(&self) -> Vec<String> {
        let words = fs::read(self.mailbox.folder.join("cmdline")).unwrap_or_default();
        let words = String::from_utf8_lossy(&words);
        words.trim_end_matches('\0').split('\0').map(str::to_owned).collect()
    }

    pub fn is_running(&self) -> bool {
        self.mailbox.is_there()
    }

    /// Waits for the process's next allocation. `prepare` sets up the profiler's tables, and `pause`
    /// waits and returns whether to go on. None if it said no first.
    pub fn attach(
        &self,
        extension_bytes: usize,
        prepare: impl Fn(&Session) -> Result<()>,
        mut pause: impl FnMut(Duration) -> bool,
    ) -> Result<Option<Session>> {
        let (pid, mailbox, began) = (self.pid, &self.mailbox, Instant::now());
        let lost = |error: io::Error| match self.is_running() {
            true => anyhow::Error::new(error).context(format!("cannot write to process {pid}")),
            false => anyhow::anyhow!("process {pid} ended before it made an allocation"),
        };
        let (mut id, mut next_ask, mut session) = (fastrand::u64(1..), began, None);
        loop {
            match mailbox.reply(id).map_err(lost)? {
                None if Instant::now() >= next_ask => {
                    let interval = self.ticks_in(COPY_INTERVAL);
                    mailbox.ask(id, self.end_of_lease(), interval).map_err(lost)?;
                    next_ask = Instant::now() + ASK_INTERVAL;
                }
                None => {}
                Some((Answer::Offered, descriptor)) if session.is_none() => {
                    if let Some(file) = self.offered_file(id, descriptor)? {
                        let new = session.insert(Session::adopt(file, extension_bytes)?);
                        self.describe_in(new);
                        prepare(new)?;
                        mailbox.set_ready(id).map_err(lost)?;
                    }
                }
                Some((Answer::Offered, _)) => {}
                Some((Answer::Sampling, _)) => return Ok(session),
                Some((Answer::Profiled, _)) => bail!(already_profiled(pid)),
                // A runner that was killed may still hold the lease.
                Some((Answer::Busy, _)) if began.elapsed() > LEASE + LEASE / 2 => {
                    bail!(already_profiled(pid))
                }
                Some((Answer::Busy | Answer::Late, _)) => {
                    (id, session) = (fastrand::u64(1..), None)
                }
                Some((Answer::Sandboxed, _)) => bail!(
                    "process {pid} has restricted itself with seccomp or turned off the time-stamp \
                     counter, so it cannot start the profiler; start it under `mishim profile`"
                ),
                Some((Answer::Failed, code)) => {
                    let error = io::Error::from_raw_os_error(code);
                    bail!(
                        "process {pid} could not set up the profiler, and runs on as before: {error}"
                    )
                }
            }
            if !pause(LOOK_INTERVAL) {
                let _ = mailbox.set_deadline(0);
                session.inspect(Self::release);
                return Ok(None);
            }
        }
    }

    /// None if the descriptor has gone, or is another file by now.
    fn offered_file(&self, id: u64, descriptor: i32) -> Result<Option<File>> {
        let path = self.mailbox.folder.join(format!("fd/{descriptor}"));
        match session_file::open_link(&path, &format!("{id:016x}"), true) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            opened => opened.context("cannot open the memory that the process offered"),
        }
    }

    fn describe_in(&self, session: &Session) {
        let view = session.view();
        let command = view.processes[0].command.iter().zip(self.command().join(" ").into_bytes());
        command.for_each(|(to, byte)| to.store(byte, Relaxed));
        view.header.lease.store(self.end_of_lease(), Relaxed);
    }

    /// Call this several times a second. False if it is too late.
    pub fn renew(&self, session: &Session) -> bool {
        let is_in_time = !session.has_lapsed();
        if is_in_time {
            session.view().header.lease.store(self.end_of_lease(), Relaxed);
        }
        is_in_time
    }

    /// Has each process leave the session at one of its next allocations.
    pub fn release(session: &Session) {
        session.view().header.lease.store(1, Relaxed);
    }

    fn end_of_lease(&self) -> u64 {
        ticks().saturating_add(self.ticks_in(LEASE))
    }

    fn ticks_in(&self, time: Duration) -> u64 {
        ((time.as_nanos() << 32) / u128::from(self.tick_length.max(1))) as u64
    }
}
