//! Running a program as a child, as if the runner were not there.

use std::io;
use std::mem::MaybeUninit;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::time::{Duration, Instant};

use anyhow::Result;
use libc::c_int;
use rustix::process::{Resource, Rlimit};

use super::Launch;
use crate::runner::base::{failure, output};
use crate::runner::os::signals::{Blocked, Received};
use crate::runner::os::{descendants, memory};

/// What a `tick` with nothing to do returns.
pub const NO_TICK: Duration = Duration::from_secs(3600);

pub struct Ending {
    pub status: ExitStatus,
    /// Whether descendants, such as a daemon, are still running.
    pub others_running: bool,
    /// The peak resident memory of the largest process that was waited for. `None` if that is too
    /// small to tell from the runner's own, which the kernel counts in.
    pub peak_resident_bytes: Option<u64>,
    /// A late signal must not end the runner before it has printed its results.
    _signals: Blocked,
}

/// Runs the program to its end, or with `wait_all` to the end of its last descendant. `tick` is
/// called meanwhile, and returns how long to wait before its next call.
pub fn run(launch: &Launch, wait_all: bool, mut tick: impl FnMut() -> Duration) -> Result<Ending> {
    let signals = Blocked::all();
    descendants::adopt_orphans();
    let mut command = launch.command();
    descendants::kill_with_runner(&mut command);
    let own_peak = memory::peak_resident_bytes(std::process::id()).unwrap_or(u64::MAX);
    let started = Instant::now();
    let program =
        command.spawn().map_err(|error| failure::cannot_run(launch.program(), &error))?.id();

    let mut children = Children {
        program,
        status: None,
        peak_resident_bytes: 0,
        interruptions: 0,
        asked_to_stop: None,
        stopped_itself: false,
    };
    let mut next_tick = started + Duration::from_millis(5);
    loop {
        let others_running = children.reap();
        if let Some(status) = children.status
            && !(wait_all && others_running && children.interruptions < 2)
        {
            let peak_resident_bytes =
                Some(children.peak_resident_bytes).filter(|&peak| peak > own_peak);
            return Ok(Ending { status, others_running, peak_resident_bytes, _signals: signals });
        }
        children.follow_stop();
        if Instant::now() >= next_tick {
            let pause = tick();
            next_tick = Instant::now() + pause;
        }
        if let Some(received) = signals.next(next_tick.saturating_duration_since(Instant::now())) {
            children.pass_on(received);
        }
    }
}

struct Children {
    program: u32,
    status: Option<ExitStatus>,
    peak_resident_bytes: u64,
    /// Requests to stop since the program ended. The second one ends the wait for its daemons.
    interruptions: u32,
    /// The job-control signal that the runner has received and not yet obeyed.
    asked_to_stop: Option<c_int>,
    /// Whether the program is stopped by SIGSTOP.
    stopped_itself: bool,
}

impl Children {
    /// Collects the children that have ended, and returns whether any are left.
    fn reap(&mut self) -> bool {
        loop {
            let (mut raw, mut usage) = (0, MaybeUninit::<libc::rusage>::zeroed());
            // SAFETY: both results are writable, and zeros are a valid `rusage`.
            let (pid, usage) = unsafe {
                (
                    libc::wait4(
                        -1,
                        &mut raw,
                        libc::WNOHANG | libc::WUNTRACED | libc::WCONTINUED,
                        usage.as_mut_ptr(),
                    ),
                    usage.assume_init(),
                )
            };
            if pid <= 0 {
                return pid == 0 || io::Error::last_os_error().raw_os_error() != Some(libc::ECHILD);
            }
            let status = ExitStatus::from_raw(raw);
            self.peak_resident_bytes =
                self.peak_resident_bytes.max(usage.ru_maxrss as u64 * memory::MAXRSS_BYTES);
            match status.stopped_signal() {
                _ if pid as u32 != self.program || self.status.is_some() => {}
                None if status.continued() => self.stopped_itself = false,
                None => self.status = Some(status),
                Some(libc::SIGSTOP) => self.stopped_itself = true,
                // The shell is waiting for its own child to stop.
                Some(signal) => reraise(signal),
            }
        }
    }

    /// `top` answers Ctrl-Z by stopping itself with SIGSTOP. Any other SIGSTOP is not followed: its
    /// sender will continue the program alone, which would leave the runner stopped.
    fn follow_stop(&mut self) {
        if self.stopped_itself
            && let Some(signal) = self.asked_to_stop.take()
        {
            reraise(signal);
        }
    }

    fn pass_on(&mut self, Received { signal, sender }: Received) {
        if signal == libc::SIGCHLD || sender == Some(std::process::id()) {
            return;
        }
        if self.status.is_some() {
            return self.pass_to_daemons(signal);
        }
        match signal {
            libc::SIGTSTP | libc::SIGTTIN | libc::SIGTTOU => self.asked_to_stop = Some(signal),
            libc::SIGCONT => self.asked_to_stop = None,
            _ => {}
        }
        // The terminal signals the whole process group, except that a hang-up is the leader's alone.
        let leads_session = || rustix::process::getsid(None) == Ok(rustix::process::getpid());
        let reached_program = match sender {
            Some(sender) => sender == self.program,
            None if signal == libc::SIGHUP || signal == libc::SIGCONT => !leads_session(),
            None => [
                libc::SIGINT,
                libc::SIGQUIT,
                libc::SIGTSTP,
                libc::SIGTTIN,
                libc::SIGTTOU,
                libc::SIGWINCH,
            ]
            .contains(&signal),
        };
        if !reached_program {
            send(self.program, signal);
        }
    }

    fn pass_to_daemons(&mut self, signal: c_int) {
        match signal {
            // Servers give SIGWINCH meanings of their own: Apache stops.
            libc::SIGWINCH | libc::SIGCONT => {}
            libc::SIGTSTP | libc::SIGTTIN | libc::SIGTTOU => reraise(signal),
            _ => descendants::children().into_iter().for_each(|child| send(child, signal)),
        }
        self.interruptions += u32::from(signal == libc::SIGINT || signal == libc::SIGTERM);
    }
}

fn send(pid: u32, signal: c_int) {
    // SAFETY: kill touches no memory. The child has not been reaped, so the PID is still its own.
    unsafe { libc::kill(pid as libc::pid_t, signal) };
}

/// Takes the default action of a signal that is blocked.
fn reraise(signal: c_int) {
    let mut only = MaybeUninit::zeroed();
    // SAFETY: these change only the runner's own signal state, with a set that is initialised first.
    unsafe {
        libc::sigemptyset(only.as_mut_ptr());
        libc::sigaddset(only.as_mut_ptr(), signal);
        libc::signal(signal, libc::SIG_DFL);
        libc::raise(signal);
        libc::pthread_sigmask(libc::SIG_UNBLOCK, only.as_ptr(), std::ptr::null_mut());
        libc::pthread_sigmask(libc::SIG_BLOCK, only.as_ptr(), std::ptr::null_mut());
    }
}

impl Ending {
    pub fn warn_if_others_running(&self) {
        if self.others_running {
            output::warn(
                "processes that the command started are still running; --wait-all waits for them",
            );
        }
    }

    /// The runner's exit status. If a signal killed the program, it kills the runner here.
    pub fn pass_on(self) -> i32 {
        let status = self.status;
        std::mem::forget(self);
        if let Some(signal) = status.signal() {
            // The runner's core dump would overwrite the program's.
            let _ = rustix::process::setrlimit(
                Resource::Core,
                Rlimit { current: Some(0), maximum: Some(0) },
            );
            reraise(signal);
        }
        status.code().unwrap_or_else(|| 128 + status.signal().unwrap_or(0))
    }
}
