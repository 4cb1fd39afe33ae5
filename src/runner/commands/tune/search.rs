//! The search: single changes, then the best of them together, then one test on fresh runs.
//!
//! The best of many noisy results looks better than it is, so no figure from the search is
//! shown. Only the last step, which has one finalist, can call it a winner.

use std::time::{Duration, Instant};

use anyhow::Result;

use super::changes::{self, Change};
use super::goal::Goal;
use crate::runner::base::failure::usage;
use crate::runner::base::units::{Bytes, duration};
use crate::runner::measure::allocator::Allocator;
use crate::runner::measure::candidate::{Candidate, OutputMatch};
use crate::runner::measure::comparison::Comparison;
use crate::runner::measure::engine::{Engine, Schedule};
use crate::runner::measure::sample::Sample;
use crate::runner::measure::statistics::rounds_for_ranks;
use crate::runner::measure::workload::{Task, Workload};

/// The parts of the remaining time that the two steps of the search take.
const SINGLES_SHARE: f64 = 0.45;
const COMBINATIONS_SHARE: f64 = 0.4;
/// A setting gets an untimed run and at least this many timed ones.
const LEAST_ROUNDS: usize = 2;
/// A short command is done before its budget is.
const MOST_SEARCH_ROUNDS: usize = 40;
const MOST_COMBINATIONS: usize = 5;

pub struct Search<'a> {
    pub engine: Engine<'a>,
    pub workload: &'a Workload,
    pub task: Task,
    pub deadline: Instant,
    pub max_rounds: usize,
    pub max_memory: Option<u64>,
    pub goal: Goal,
    pub findings: Findings,
}

#[derive(Default)]
pub struct Findings {
    pub tried: usize,
    /// Changes for which the budget was too small.
    pub skipped: usize,
    /// Names, each with the reason.
    pub discarded: Vec<(String, String)>,
    /// The baseline, then the finalist if there is one, then the system's allocator.
    pub finals: Vec<Candidate>,
    pub has_finalist: bool,
}

/// A set of changes that was tried and not discarded.
struct Ranked {
    changes: Vec<Change>,
    /// Above one if it looked better than the baseline.
    gain: f64,
}

impl Search<'_> {
    pub fn run(&mut self) -> Result<()> {
        self.findings.finals = vec![self.candidate(Allocator::system())?, self.shim(&[])?];
        self.engine.check(&mut self.findings.finals)?;
        if !self.findings.finals[0].is_running() {
            return Ok(());
        }
        // A boost may still reach a program that the default does not.
        let baseline = match disqualification(&self.findings.finals[1]) {
            Some(reason) => {
                self.findings.discarded.push((self.findings.finals[1].name.clone(), reason));
                Allocator::system()
            }
            None => changes::allocator(&[])?,
        };
        let mut warming = [self.candidate(baseline.clone())?];
        let (started, runs) = (Instant::now(), self.workload.warmup.max(1));
        self.engine.warm_up(&mut warming, runs)?;
        let finalist = self.search(&baseline, started.elapsed() / runs)?;
        self.confirm(baseline, finalist)
    }

    fn search(&mut self, baseline: &Allocator, run_time: Duration) -> Result<Option<Vec<Change>>> {
        let singles = self.affordable_singles(run_time)?;
        let mut ranked = self.rank("Trying settings", baseline, singles, SINGLES_SHARE)?;
        let mut sets = self.combinations(&ranked);
        sets.truncate(self.room(run_time, COMBINATIONS_SHARE));
        if sets.iter().any(|set| set.len() > 1) {
            let combined = self.rank("Combining", baseline, sets, COMBINATIONS_SHARE)?;
            ranked.splice(..0, combined);
        }
        Ok(ranked.into_iter().next().map(|best| best.changes))
    }

    fn affordable_singles(&mut self, run_time: Duration) -> Result<Vec<Vec<Change>>> {
        let all =
            changes::worth_trying(&self.task.subject().line, self.goal, self.max_memory.is_some());
        let room = self.room(run_time, SINGLES_SHARE);
        if room == 0 {
            let runs = final_runs() as f64 + runs_for(1) as f64 / SINGLES_SHARE + 4.0;
            let (one, least) =
                (run_time.as_secs_f64(), (run_time.as_secs_f64() * runs * 1.2).ceil());
            return Err(usage(format!(
                "the time budget is too small for runs of {}; give at least --time-budget {least}",
                duration(one)
            )));
        }
        self.findings.skipped = all.len().saturating_sub(room);
        Ok(all.into_iter().take(room).map(|change| vec![change]).collect())
    }

    /// How many settings a step can try in its share of the time that the last step does not need.
    fn room(&self, run_time: Duration, share: f64) -> usize {
        let runs = self.time_left().div_duration_f64(run_time) - final_runs() as f64;
        (1..100).take_while(|&settings| runs_for(settings) as f64 <= runs * share).count()
    }

    fn combinations(&self, ranked: &[Ranked]) -> Vec<Vec<Change>> {
        let gains = ranked.iter().filter(|one| one.gain > 1.0);
        let gains: Vec<_> = gains.flat_map(|one| one.changes.clone()).collect();
        let mut sets = changes::accumulate(&[], &gains);
        sets.truncate(MOST_COMBINATIONS);
        if self.max_memory.is_some() {
            // The limit may take every saving at once, or leave room for a gain beside them.
            let frugal = changes::accumulate(changes::FOR_MEMORY, &gains).pop();
            let place = sets.len().min(1);
            sets.splice(place..place, [changes::FOR_MEMORY.to_vec()].into_iter().chain(frugal));
        }
        sets
    }

    /// Times the sets that pass every check, and returns them best first.
    fn rank(
        &mut self,
        title: &str,
        baseline: &Allocator,
        sets: Vec<Vec<Change>>,
        share: f64,
    ) -> Result<Vec<Ranked>> {
        let end = Instant::now() + self.time_left().mul_f64(share);
        let mut candidates = vec![self.candidate(Allocator::system())?];
        for set in &sets {
            candidates.push(self.shim(set)?);
        }
        self.engine.check(&mut candidates)?;
        self.findings.tried +=
            sets.iter().filter(|set| set.len() > 1 || self.findings.tried == 0).count();
        candidates[0] = self.candidate(baseline.clone())?;
        let mut sets = self.discard_unfit(&mut candidates, sets);
        if !sets.is_empty() {
            let budget = end.saturating_duration_since(Instant::now());
            let schedule = Schedule {
                min_rounds: LEAST_ROUNDS,
                max_rounds: MOST_SEARCH_ROUNDS.min(self.max_rounds),
                budget,
            };
            self.engine.rounds(title, &mut candidates, schedule)?;
            sets = self.discard_unfit(&mut candidates, sets);
        }
        let comparison = Comparison::new(&candidates, &self.workload.metrics);
        let figure = self.goal.figure(&comparison);
        let gain = |index| comparison.gain(figure, index, 0).map_or(0.0, |ratio| ratio.estimate);
        let estimates =
            comparison.indices().skip(1).map(|index| gain(index) - figure.least_difference());
        let mut ranked: Vec<_> = sets
            .into_iter()
            .zip(estimates)
            .map(|(changes, gain)| Ranked { changes, gain })
            .collect();
        ranked.sort_by(|a, b| b.gain.total_cmp(&a.gain));
        Ok(ranked)
    }

    /// Discards from the candidates after the first, and from their sets.
    fn discard_unfit(
        &mut self,
        candidates: &mut Vec<Candidate>,
        sets: Vec<Vec<Change>>,
    ) -> Vec<Vec<Change>> {
        let mut kept = Vec::new();
        for (candidate, set) in candidates.split_off(1).into_iter().zip(sets) {
            match disqualification(&candidate).or_else(|| over_limit(&candidate, self.max_memory)) {
                Some(reason) => self.findings.discarded.push((candidate.name, reason)),
                None => {
                    candidates.push(candidate);
                    kept.push(set);
                }
            }
        }
        kept
    }

    fn confirm(&mut self, baseline: Allocator, finalist: Option<Vec<Change>>) -> Result<()> {
        let mut finals = vec![self.candidate(Allocator::system())?];
        finals.extend(finalist.as_deref().map(|changes| self.shim(changes)).transpose()?);
        if !baseline.is_plain() {
            finals.push(self.candidate(baseline.clone())?);
        }
        self.engine.check(&mut finals)?;
        if !baseline.is_plain() {
            finals.reverse();
        }
        let min_rounds = rounds_for_ranks(finals.len() - 1);
        let schedule =
            Schedule { min_rounds, max_rounds: self.max_rounds, budget: self.time_left() };
        self.findings.finals = finals;
        self.findings.has_finalist = finalist.is_some();
        self.engine.rounds("Confirming", &mut self.findings.finals, schedule)
    }

    fn shim(&self, changes: &[Change]) -> Result<Candidate> {
        self.candidate(changes::allocator(changes)?)
    }

    fn candidate(&self, allocator: Allocator) -> Result<Candidate> {
        Candidate::new(allocator.name.clone(), self.task.clone(), allocator)
    }

    fn time_left(&self) -> Duration {
        self.deadline.saturating_duration_since(Instant::now())
    }
}

/// The fewest runs in a step that tries this many settings beside its reference.
fn runs_for(settings: usize) -> usize {
    (settings + 1) * (1 + LEAST_ROUNDS)
}

/// The fewest runs in the last step, which has three candidates.
fn final_runs() -> usize {
    3 * (1 + rounds_for_ranks(2))
}

/// Why a candidate may not be chosen, however fast it is.
pub fn disqualification(candidate: &Candidate) -> Option<String> {
    if let Some(failure) = &candidate.failure {
        Some(failure.reason.clone())
    } else if !candidate.proof.active {
        Some(format!(
            "no proof that it was in use: {}",
            candidate.proof.remark.as_deref().unwrap_or_default()
        ))
    } else if candidate.leaves_work() {
        Some("it left work running in the background".into())
    } else {
        (candidate.output == OutputMatch::Differs).then(|| "it changed the output".into())
    }
}

/// A limit must hold for every run, so this goes by the worst.
pub fn over_limit(candidate: &Candidate, limit: Option<u64>) -> Option<String> {
    let worst = candidate.samples.iter().map(Sample::peak_memory).max()?;
    limit
        .filter(|&limit| worst > limit)
        .map(|limit| format!("it needed more than {}", Bytes(limit)))
}
