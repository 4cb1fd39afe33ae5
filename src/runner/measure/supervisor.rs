//! Starting jobs and waiting for them, with an eye on the clock and on Ctrl-C.

use std::io::PipeReader;
use std::time::{Duration, Instant};

use anyhow::Result;
use rustix::event::{PollFd, PollFlags, Timespec};

use super::allocator::unshimmed;
use super::capture::{Capture, Log};
use super::failure::Failure;
use super::job::{Ending, Job, Stopwatch};
use super::script::Script;
use crate::runner::os::interrupt;

/// The longest sleep, in case a signal comes just before it.
const LONGEST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_WAIT_FOR_LEFTOVERS: Duration = Duration::from_secs(1);

/// Called while a job runs. It returns how soon it wants to be called again.
pub type Tick<'a> = &'a mut dyn FnMut(&Job) -> Duration;

pub fn idle(_: &Job) -> Duration {
    LONGEST_PAUSE
}

pub struct Supervisor {
    pub stopwatch: Stopwatch,
    pub show_output: bool,
    /// What hooks left running, such as a database that `--setup` started.
    left_by_hooks: Vec<Job>,
    left_by_commands: Vec<(Job, Vec<PipeReader>)>,
}

impl Supervisor {
    pub fn new(show_output: bool) -> Result<Self> {
        let stopwatch = Stopwatch::unpack()?;
        Ok(Self { stopwatch, show_output, left_by_hooks: Vec::new(), left_by_commands: Vec::new() })
    }

    /// Runs a hook, which must succeed.
    pub fn hook(&mut self, flag: &str, script: Option<&Script>) -> Result<()> {
        self.hook_with(flag, script, None, &mut idle)
    }

    pub fn hook_with(
        &mut self,
        flag: &str,
        script: Option<&Script>,
        deadline: Option<Instant>,
        tick: Tick,
    ) -> Result<()> {
        let Some(script) = script else { return Ok(()) };
        let log = Log::new(self.show_output)?;
        let mut job =
            self.stopwatch.start(&script.arguments, &unshimmed(), None, log.streams()?)?;
        let Some(ending) = wait(&mut job, &mut [], deadline, tick)? else {
            return Err(Failure::new(format!("{flag} timed out"), log.last_lines()).into());
        };
        self.left_by_hooks.push(job);
        self.left_by_hooks.retain_mut(|job| !job.is_over());
        if !ending.status.success() {
            return Err(Failure::ended(flag, ending.status, log.last_lines()).into());
        }
        Ok(())
    }

    /// Keeps what a measured command left running, since a later run may count on it.
    pub fn keep(&mut self, job: Job, pipes: Vec<PipeReader>) {
        self.left_by_commands.push((job, pipes));
        self.left_by_commands.retain_mut(|(job, _)| !job.is_over());
    }

    pub fn end_commands(&mut self) {
        self.left_by_commands.clear();
    }

    pub fn release_hooks(&mut self) {
        self.left_by_hooks.drain(..).for_each(Job::release);
    }
}

/// Waits for a job's first process, reading its output. None if the deadline came first.
pub fn wait(
    job: &mut Job,
    captures: &mut [Capture],
    deadline: Option<Instant>,
    tick: Tick,
) -> Result<Option<Ending>> {
    let mut next_tick = Instant::now();
    loop {
        if Instant::now() >= next_tick {
            let pause = tick(job).min(LONGEST_PAUSE);
            next_tick = Instant::now() + pause;
        }
        let until = deadline.map_or(next_tick, |deadline| deadline.min(next_tick));
        let ended = sleep(job, captures, until.saturating_duration_since(Instant::now()));
        // A command that Ctrl-C has killed did not fail.
        interrupt::check()?;
        captures.iter_mut().try_for_each(Capture::drain)?;
        if ended {
            return job.ending().map(Some);
        }
        if deadline.is_some_and(|deadline| Instant::now() >= deadline) {
            return Ok(None);
        }
    }
}

/// Whether something that a job started goes on for another tenth of the job's `seconds`. Helpers
/// that end with their parent take less. It waits a little longer, to spare the next run.
pub fn outlives(job: &mut Job, captures: &mut [Capture], seconds: f64) -> Result<bool> {
    let (ended, mut outlived) = (Instant::now(), false);
    let longest = LONGEST_WAIT_FOR_LEFTOVERS.max(Duration::from_secs_f64(seconds / 10.0));
    while let waited = ended.elapsed()
        && !job.is_over()
        && job.processes().iter().any(|process| process.resident_bytes() > 0)
    {
        outlived = waited.as_secs_f64() > seconds / 10.0;
        if waited > longest {
            break;
        }
        interrupt::check()?;
        captures.iter_mut().try_for_each(Capture::drain)?;
        std::thread::sleep(waited / 8);
    }
    Ok(outlived)
}

/// Sleeps until there is output or the first process has ended, and tells whether it has.
pub fn sleep(job: &Job, captures: &[Capture], longest: Duration) -> bool {
    let descriptors =
        [job.ended()].into_iter().chain(captures.iter().filter_map(Capture::descriptor));
    let mut watched: Vec<_> =
        descriptors.map(|descriptor| PollFd::from_borrowed_fd(descriptor, PollFlags::IN)).collect();
    let _ = rustix::event::poll(&mut watched, Timespec::try_from(longest).ok().as_ref());
    !watched[0].revents().is_empty()
}
