//! A command that runs under the stopwatch, together with all that it starts.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::io::{self, PipeReader, Read};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use rustix::io::FdFlags;
use rustix::process::{Pid, Signal};

use crate::runner::base::failure;
use crate::runner::measure::instruments;
use crate::runner::os::Usage;
use crate::runner::os::cpu_list::CpuList;
use crate::runner::os::inherited;
use crate::runner::os::process_tree::{self, Process};
use crate::runner::preload::{Environment, PRELOAD_VARIABLE};

/// The size of `Record` in the stopwatch, and where its last field starts.
const RECORD_BYTES: usize = STAT_OFFSET + 1024;
const STAT_OFFSET: usize = 160;
/// How long to keep trying to kill processes that may be out of our reach, as under sudo.
const KILL_TIMEOUT: Duration = Duration::from_secs(5);

pub struct Stopwatch(PathBuf);

/// How a job's first process ended, and what it and the children it waited for used.
pub struct Ending {
    pub status: ExitStatus,
    pub seconds: f64,
    pub usage: Usage,
    /// The peak resident size of the largest process.
    pub peak_memory: u64,
    pub first_process: Option<Process>,
}

/// Dropping a job kills whatever is left of it, and so does the runner's death.
pub struct Job {
    stopwatch: Child,
    record: PipeReader,
    program: OsString,
}

impl Stopwatch {
    pub fn unpack() -> Result<Self> {
        instruments::stopwatch().map(Self)
    }

    pub fn start(
        &self,
        arguments: &[OsString],
        environment: &Environment,
        cpus: Option<CpuList>,
        [stdin, stdout, stderr]: [Stdio; 3],
    ) -> Result<Job> {
        let (record, writer) = io::pipe()?;
        let mut command = Command::new(&self.0);
        // The path has the runner's name in it, which `pkill -f` would match.
        command.arg0(instruments::STOPWATCH_NAME);
        command.arg(writer.as_raw_fd().to_string()).args(arguments);
        command.stdin(stdin).stdout(stdout).stderr(stderr);
        environment.apply_to(&mut command);
        if let Some(preload) = environment.get(PRELOAD_VARIABLE) {
            command.env_remove(PRELOAD_VARIABLE);
            command.env(format!("MISHIM_DEFERRED_{PRELOAD_VARIABLE}"), preload);
        }
        inherited::pass_on(&mut command);
        let prepare = move || {
            rustix::io::fcntl_setfd(&writer, FdFlags::empty())?;
            // SAFETY: the default disposition is always valid. Ignored, it would lose the status.
            unsafe { libc::signal(libc::SIGCHLD, libc::SIG_DFL) };
            cpus.map_or(Ok(()), |cpus| cpus.pin_this_process())
        };
        // SAFETY: the closure makes only system calls.
        let stopwatch = unsafe { command.pre_exec(prepare) }.spawn();
        let stopwatch = stopwatch.with_context(|| format!("cannot start {}", self.0.display()))?;
        Ok(Job { stopwatch, record, program: arguments[0].clone() })
    }
}

impl Job {
    /// Becomes readable when the first process has ended.
    pub fn ended(&self) -> BorrowedFd<'_> {
        self.record.as_fd()
    }

    /// Waits for the first process. Call it once.
    pub fn ending(&mut self) -> Result<Ending> {
        let mut record = [0; RECORD_BYTES];
        let mut receive = |part: &mut [u8]| {
            self.record.read_exact(part).context("the process that times the command was killed")
        };
        receive(&mut record[..8])?;
        if let code @ ..0 = i64::from_ne_bytes(record.as_chunks().0[0]) {
            let error = io::Error::from_raw_os_error(-code as i32);
            return Err(failure::cannot_run(&self.program, &error));
        }
        receive(&mut record[8..])?;
        let long = |index: usize| i64::from_ne_bytes(record.as_chunks().0[index]);
        let int = |index: usize| i32::from_ne_bytes(record.as_chunks().0[index]);
        // The fields of a `struct rusage`.
        let usage = |index: usize| long(2 + index) as u64;
        let seconds = |index| usage(index) as f64 + usage(index + 1) as f64 / 1e6;
        let (status, left_children) = (int(2), int(3) != 0);
        if !left_children {
            self.stopwatch.wait()?;
        }
        Ok(Ending {
            status: ExitStatus::from_raw(status),
            seconds: long(0) as f64 / 1e9,
            usage: Usage {
                user: seconds(0),
                system: seconds(2),
                minor_faults: usage(8),
                major_faults: usage(9),
            },
            peak_memory: usage(4) << 10,
            first_process: record[STAT_OFFSET..]
                .split(|&byte| byte == 0)
                .next()
                .and_then(Process::parse),
        })
    }

    /// Whether every process has ended.
    pub fn is_over(&mut self) -> bool {
        !matches!(self.stopwatch.try_wait(), Ok(None))
    }

    pub fn processes(&self) -> Vec<Process> {
        process_tree::descendants(self.stopwatch.id())
    }

    /// Cheaper than [`Self::processes`], but it can miss one.
    pub fn sample_processes(&self) -> Vec<Process> {
        let mut processes = process_tree::sample_descendants(self.stopwatch.id());
        // The first is a copy of the stopwatch until it executes the command.
        processes.retain(|process| process.name != instruments::STOPWATCH_NAME);
        processes
    }

    /// What all its processes have done so far, those that have ended included.
    pub fn usage(&self) -> Usage {
        let ended = Process::read(self.stopwatch.id()).map(|root| root.reaped).unwrap_or_default();
        self.processes()
            .iter()
            .fold(ended, |sum, process| sum.plus(process.own).plus(process.reaped))
    }

    /// Sends SIGTERM, once each, to the processes that have no parent in the job. A server then
    /// stops its own workers, and one that a shell started gets its turn when the shell has gone.
    pub fn ask_to_stop(&self, asked: &mut BTreeSet<u32>) {
        for process in self.processes() {
            if process.parent == self.stopwatch.id() && asked.insert(process.pid) {
                send(&process, Signal::TERM);
            }
        }
    }

    /// Lets the remaining processes live on by themselves.
    pub fn release(mut self) {
        let _ = self.stopwatch.kill();
        let _ = self.stopwatch.wait();
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        let started = Instant::now();
        while !self.is_over() && started.elapsed() < KILL_TIMEOUT {
            self.processes().iter().for_each(|process| send(process, Signal::KILL));
            std::thread::sleep(Duration::from_millis(1));
        }
    }
}

fn send(process: &Process, signal: Signal) {
    if let Some(pid) = Pid::from_raw(process.pid as i32) {
        let _ = rustix::process::kill_process(pid, signal);
    }
}
