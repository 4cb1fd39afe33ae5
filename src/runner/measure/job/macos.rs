//! A timed command, together with all that it starts.
//!
//! macOS cannot keep orphans in a tree, so a job is a process group and the descendants of its
//! members. A daemon that leaves both is lost to it.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::io::{self, PipeReader};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitStatus, Stdio};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use super::shell::exporting_in_shell;
use crate::runner::base::failure;
use crate::runner::os::Usage;
use crate::runner::os::cpu_list::CpuList;
use crate::runner::os::inherited;
use crate::runner::os::memory;
use crate::runner::os::process_tree::{self, Process};
use crate::runner::preload::{Environment, PRELOAD_VARIABLE};

/// How long to keep trying to kill processes that may be out of our reach, as under sudo.
const KILL_TIMEOUT: Duration = Duration::from_secs(5);

/// A thread of the runner's does the timing.
pub struct Stopwatch;

/// How a job's first process ended, and what it and the children it waited for used.
pub struct Ending {
    pub status: ExitStatus,
    pub seconds: f64,
    pub usage: Usage,
    /// The peak resident size of the largest process.
    pub peak_memory: u64,
}

/// Dropping a job kills whatever is left of it.
pub struct Job {
    /// `None` once the group has been seen empty, since its number may then be reused.
    group: Option<u32>,
    waiter: Option<JoinHandle<io::Result<Ending>>>,
    /// The waiter closes the other end.
    ended: PipeReader,
}

impl Stopwatch {
    pub fn unpack() -> Result<Self> {
        Ok(Self)
    }

    pub fn start(
        &self,
        arguments: &[OsString],
        environment: &Environment,
        _cpus: Option<CpuList>,
        [stdin, stdout, stderr]: [Stdio; 3],
    ) -> Result<Job> {
        // dyld deletes its variables as a system shell starts, but that shell can set them again.
        let arguments = match environment.get(PRELOAD_VARIABLE) {
            Some(list) => exporting_in_shell(arguments, PRELOAD_VARIABLE, &list),
            None => arguments.to_vec(),
        };
        let mut command = Command::new(&arguments[0]);
        command.args(&arguments[1..]).stdin(stdin).stdout(stdout).stderr(stderr).process_group(0);
        environment.apply_to(&mut command);
        inherited::pass_on(&mut command);
        let (ended, writer) = io::pipe()?;
        let started = Instant::now();
        let pid = command.spawn().map_err(|error| failure::cannot_run(&arguments[0], &error))?.id();
        let mut job = Job { group: Some(pid), waiter: None, ended };
        job.waiter = Some(thread::Builder::new().spawn(move || {
            let _closed_at_the_end = writer;
            wait_for(pid, started)
        })?);
        Ok(job)
    }
}

fn wait_for(pid: u32, started: Instant) -> io::Result<Ending> {
    let (mut status, mut usage) = (0, MaybeUninit::<libc::rusage>::zeroed());
    // SAFETY: both results are writable.
    while unsafe { libc::wait4(pid as libc::pid_t, &mut status, 0, usage.as_mut_ptr()) } < 0 {
        let error = io::Error::last_os_error();
        if error.kind() != io::ErrorKind::Interrupted {
            return Err(error);
        }
    }
    let elapsed = started.elapsed();
    // SAFETY: zeros are a valid `rusage`.
    let usage = unsafe { usage.assume_init() };
    let seconds = |time: libc::timeval| time.tv_sec as f64 + time.tv_usec as f64 / 1e6;
    Ok(Ending {
        status: ExitStatus::from_raw(status),
        seconds: elapsed.as_secs_f64(),
        usage: Usage {
            user: seconds(usage.ru_utime),
            system: seconds(usage.ru_stime),
            minor_faults: usage.ru_minflt as u64,
            major_faults: usage.ru_majflt as u64,
        },
        peak_memory: usage.ru_maxrss as u64 * memory::MAXRSS_BYTES,
    })
}

impl Job {
    /// Becomes readable when the first process has ended.
    pub fn ended(&self) -> BorrowedFd<'_> {
        self.ended.as_fd()
    }

    /// Waits for the first process. Call it once.
    pub fn ending(&mut self) -> Result<Ending> {
        let waited = self.waiter.take().and_then(|waiter| waiter.join().ok());
        waited.context("the command was waited for already")?.context("cannot wait for the command")
    }

    /// Whether every process has ended.
    pub fn is_over(&mut self) -> bool {
        if self.waiter.as_ref().is_none_or(JoinHandle::is_finished) && self.processes().is_empty() {
            self.group = None;
        }
        self.group.is_none()
    }

    pub fn processes(&self) -> Vec<Process> {
        self.group.map(process_tree::of_group).unwrap_or_default()
    }

    pub fn sample_processes(&self) -> Vec<Process> {
        self.processes()
    }

    /// What its living processes, and the children that they have waited for, have done so far.
    pub fn usage(&self) -> Usage {
        let add = |sum: Usage, process: &Process| sum.plus(process.own).plus(process.reaped);
        self.processes().iter().fold(Usage::default(), add)
    }

    /// Sends SIGTERM, once each, to the processes that have no parent in the job.
    pub fn ask_to_stop(&self, asked: &mut BTreeSet<u32>) {
        let processes = self.processes();
        for process in &processes {
            if processes.iter().all(|other| other.pid != process.parent)
                && asked.insert(process.pid)
            {
                send(process, libc::SIGTERM);
            }
        }
    }

    /// Lets the remaining processes live on by themselves.
    pub fn release(mut self) {
        self.group = None;
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        let started = Instant::now();
        while self.group.is_some() && !self.is_over() && started.elapsed() < KILL_TIMEOUT {
            self.processes().iter().for_each(|process| send(process, libc::SIGKILL));
            thread::sleep(Duration::from_millis(1));
        }
    }
}

fn send(process: &Process, signal: libc::c_int) {
    // SAFETY: kill touches no memory.
    unsafe { libc::kill(process.pid as libc::pid_t, signal) };
}
