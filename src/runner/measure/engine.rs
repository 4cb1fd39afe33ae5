//! The order of the work: untimed checks first, then shuffled rounds.

use std::time::{Duration, Instant};

use anyhow::Result;

use super::candidate::{Candidate, OutputMatch};
use super::failure::Failure;
use super::progress::Progress;
use super::trial::{Digest, Trials};
use super::workload::Workload;
use crate::runner::base::output;
use crate::runner::os::interrupt::{self, Interrupted};

pub const USUAL_MIN_ROUNDS: usize = 10;
pub const BUDGET_FOR_EACH_CANDIDATE: Duration = Duration::from_secs(3);
/// How many more runs of a command must agree before an allocator is blamed for other output.
const CONFIRMATIONS: usize = 4;

/// When to stop. It looks at the clock and never at who is ahead, which would raise the error rate.
#[derive(Clone, Copy)]
pub struct Schedule {
    pub min_rounds: usize,
    pub max_rounds: usize,
    pub budget: Duration,
}

impl Schedule {
    pub fn exactly(rounds: usize) -> Self {
        Self { min_rounds: rounds, max_rounds: rounds, budget: Duration::ZERO }
    }

    /// How many rounds there will be in all, at the pace so far.
    pub fn expected_rounds(&self, done: usize, elapsed: Duration) -> usize {
        let affordable = self.budget.as_secs_f64() / elapsed.as_secs_f64().max(1e-9) * done as f64;
        (affordable as usize).clamp(self.min_rounds, self.max_rounds)
    }
}

pub struct Engine<'a> {
    trials: Trials<'a>,
    random: fastrand::Rng,
    pub seed: u64,
    pub progress: Progress,
}

impl<'a> Engine<'a> {
    pub fn new(workload: &'a Workload, progress: Progress) -> Result<Self> {
        interrupt::listen()?;
        let seed = workload.seed.unwrap_or_else(|| fastrand::u32(..).into());
        let random = fastrand::Rng::with_seed(seed);
        Ok(Self { trials: Trials::new(workload)?, random, seed, progress })
    }

    /// Tidies up after `work`, for which Ctrl-C is no error. True if `--cleanup` succeeded.
    pub fn finish(self, work: Result<()>) -> Result<bool> {
        self.progress.clear();
        let cleaned = self.trials.finish().inspect_err(|error| {
            let failure = error.downcast_ref::<Failure>();
            let lines = failure.iter().flat_map(|failure| &failure.last_output);
            output::warn(lines.fold(format!("{error:#}"), |text, line| text + "\n  | " + line));
        });
        match work {
            Err(error) if !error.is::<Interrupted>() => Err(error),
            _ => Ok(cleaned.is_ok()),
        }
    }

    /// Runs each candidate untimed, for the proof and its output.
    pub fn check(&mut self, candidates: &mut [Candidate]) -> Result<()> {
        self.progress.begin("Checking", candidates.len());
        let mut digests = Vec::new();
        for index in 0..candidates.len() {
            let (earlier, [candidate, ..]) = candidates.split_at_mut(index) else { break };
            // A command that fails when it is left alone is not tried again with each allocator.
            let plain =
                earlier.iter().find(|one| one.allocator.is_plain() && one.task == candidate.task);
            candidate.failure = plain.and_then(|plain| plain.failure.clone());
            let check = self.attempt(candidate, Trials::check)?;
            digests.push(check.as_ref().map(|check| check.digest));

            if let Some(check) = check {
                candidate.proof = check.proof;
                // Boosts now plan for the libraries that they met in this run.
                candidate.prepared =
                    candidate.allocator.prepare(&candidate.task.subject().main_program())?;
            }
            self.progress.step();
        }
        self.compare_outputs(candidates, &digests)
    }

    /// Checks each candidate against the first of its command, and those against the very first.
    fn compare_outputs(
        &mut self,
        candidates: &mut [Candidate],
        digests: &[Option<Digest>],
    ) -> Result<()> {
        let mut open: Vec<_> =
            (0..candidates.len()).filter(|&one| digests[one].is_some()).collect();
        let Some(&reference) = open.first() else { return Ok(()) };
        while let Some(&first) = open.first() {
            let same_task = |other: &mut usize| candidates[*other].task == candidates[first].task;
            let group: Vec<_> = open.extract_if(.., same_task).collect();
            let disputed = group.iter().any(|&other| digests[other] != digests[first]);
            let repeats = match disputed {
                true => CONFIRMATIONS,
                false => usize::from(group.len() == 1),
            };
            let is_steady = self.is_steady(&mut candidates[first], digests[first], repeats)?;
            let reference_varies = candidates[reference].output == OutputMatch::Varies;
            for index in group {
                candidates[index].output = match digests[index] {
                    _ if !is_steady => OutputMatch::Varies,
                    digest if digest != digests[first] => OutputMatch::Differs,
                    _ if index != first => OutputMatch::Same,
                    digest if digest == digests[reference] => OutputMatch::Same,
                    _ if reference_varies => OutputMatch::Varies,
                    _ => OutputMatch::OtherCommand,
                };
            }
        }
        Ok(())
    }

    /// Whether further runs give the same output.
    fn is_steady(
        &mut self,
        candidate: &mut Candidate,
        digest: Option<Digest>,
        runs: usize,
    ) -> Result<bool> {
        self.progress.begin("Checking output", runs);
        for _ in 0..runs {
            if self.attempt(candidate, Trials::check)?.map(|check| check.digest) != digest {
                return Ok(false);
            }
            self.progress.step();
        }
        Ok(true)
    }

    pub fn warm_up(&mut self, candidates: &mut [Candidate], rounds: u32) -> Result<()> {
        let warmed = self.rounds("Warming up", candidates, Schedule::exactly(rounds as usize));
        candidates.iter_mut().for_each(|candidate| candidate.samples.clear());
        warmed
    }

    /// Adds samples in whole rounds, so that those of different candidates pair up.
    pub fn rounds(
        &mut self,
        title: &str,
        candidates: &mut [Candidate],
        schedule: Schedule,
    ) -> Result<()> {
        let started = Instant::now();
        self.progress.begin(title, 0);
        for done in 0.. {
            let expected = schedule.expected_rounds(done, started.elapsed());
            let order = self.shuffled(candidates);
            if done >= expected || order.is_empty() {
                break;
            }
            self.progress.expect((expected - done).saturating_mul(order.len()));
            let mut samples = Vec::new();
            for index in order {
                let sample = self.attempt(&mut candidates[index], |trials, candidate| {
                    trials.time(candidate).map_err(as_failure)
                })?;
                samples.push((index, sample));
                self.progress.step();
            }
            samples
                .into_iter()
                .for_each(|(index, sample)| candidates[index].samples.extend(sample));
        }
        Ok(())
    }

    /// A random order in which candidates with the same `--setup` stay together.
    fn shuffled(&mut self, candidates: &[Candidate]) -> Vec<usize> {
        let mut left: Vec<_> =
            (0..candidates.len()).filter(|&one| candidates[one].is_running()).collect();
        self.random.shuffle(&mut left);
        let mut order = Vec::new();
        while let Some(stage) = left.first().map(|&first| &candidates[first].task.stage) {
            order.extend(left.extract_if(.., |other| candidates[*other].task.stage == *stage));
        }
        order
    }

    /// A failure takes the candidate out, and the others go on.
    fn attempt<T>(
        &mut self,
        candidate: &mut Candidate,
        trial: impl FnOnce(&mut Trials<'a>, &Candidate) -> Result<T>,
    ) -> Result<Option<T>> {
        if !candidate.is_running() {
            return Ok(None);
        }
        trial(&mut self.trials, candidate).map(Some).or_else(|error| {
            candidate.failure = Some(error.downcast()?);
            Ok(None)
        })
    }
}

/// Once rounds have been timed, no error may cost their results.
fn as_failure(error: anyhow::Error) -> anyhow::Error {
    if error.is::<Interrupted>() || error.is::<Failure>() {
        return error;
    }
    Failure::new(format!("{error:#}"), Vec::new()).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_budget_decides_between_the_least_and_the_most_rounds() {
        let schedule = Schedule { min_rounds: 10, max_rounds: 100, budget: Duration::from_secs(6) };
        let after_five = |millis| schedule.expected_rounds(5, Duration::from_millis(millis));
        assert_eq!([after_five(10), after_five(1000), after_five(9000)], [100, 30, 10]);
        assert_eq!(schedule.expected_rounds(0, Duration::ZERO), 10);
    }
}
