//! `mishim compare`.

mod candidates;
mod export;

use std::time::Duration;

use anyhow::Result;
use clap::value_parser;

use crate::runner::base::failure::usage;
use crate::runner::base::output;
use crate::runner::base::units::parse_duration;
use crate::runner::measure::candidate::Candidate;
use crate::runner::measure::comparison::Comparison;
use crate::runner::measure::engine::{BUDGET_FOR_EACH_CANDIDATE, USUAL_MIN_ROUNDS};
use crate::runner::measure::engine::{Engine, Schedule};
use crate::runner::measure::terminal::Style;
use crate::runner::measure::workload::{Output, Workload};
use crate::runner::measure::{conclusion, statistics, tables, terminal};
use crate::runner::os::interrupt;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    candidates: candidates::CandidateArgs,
    #[command(flatten)]
    rounds: RoundArgs,
    #[command(flatten)]
    workload: Workload,
    #[command(flatten)]
    exports: export::ExportArgs,
    /// Colour and the progress bar; none prints no results
    #[arg(long, value_name = "TYPE", value_enum, default_value_t)]
    style: Style,
    /// The unit of times in tables
    #[arg(short = 'u', long, value_name = "UNIT")]
    time_unit: Option<tables::TimeUnit>,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Rounds")]
struct RoundArgs {
    /// Time exactly NUM rounds, each with one run of every candidate
    #[arg(short, long, value_name = "NUM", value_parser = value_parser!(u32).range(1..))]
    #[arg(conflicts_with_all = ["min_runs", "max_runs", "time_budget"])]
    runs: Option<u32>,
    /// Time at least NUM rounds [default: 10]
    #[arg(short, long, value_name = "NUM", value_parser = value_parser!(u32).range(1..))]
    min_runs: Option<u32>,
    /// Time at most NUM rounds
    #[arg(short = 'M', long, value_name = "NUM", value_parser = value_parser!(u32).range(1..))]
    max_runs: Option<u32>,
    /// Go on with rounds for this long [default: 3s for each candidate]
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    time_budget: Option<Duration>,
}

impl RoundArgs {
    fn schedule(&self, candidates: usize) -> Result<Schedule> {
        if let Some(runs) = self.runs {
            return Ok(Schedule::exactly(runs as usize));
        }
        let max_rounds = self.max_runs.unwrap_or(u32::MAX) as usize;
        let usual = USUAL_MIN_ROUNDS.max(statistics::rounds_for_ranks(candidates - 1));
        let min_rounds = self.min_runs.map_or(usual.min(max_rounds), |runs| runs as usize);
        if min_rounds > max_rounds {
            return Err(usage("--min-runs is above --max-runs"));
        }
        let budget = self.time_budget.unwrap_or(BUDGET_FOR_EACH_CANDIDATE * candidates as u32);
        Ok(Schedule { min_rounds, max_rounds, budget })
    }
}

pub fn execute(args: Args) -> Result<i32> {
    let Args { workload, style, .. } = &args;
    let mut candidates = args.candidates.candidates(workload)?;
    let schedule = args.rounds.schedule(candidates.len())?;
    let exports = args.exports.check()?;

    let shares_terminal = candidates.iter().any(|one| one.task.output == Output::Inherit);
    let mut engine = Engine::new(workload, style.progress(shares_terminal))?;
    let seed = engine.seed;
    let work = engine
        .check(&mut candidates)
        .and_then(|()| engine.warm_up(&mut candidates, workload.warmup))
        .and_then(|()| engine.rounds("Timing", &mut candidates, schedule));
    let cleaned = engine.finish(work)?;

    // If the reference failed, the next candidate takes its place.
    let survivor = candidates.iter().position(Candidate::is_running).unwrap_or(0);
    candidates[..=survivor].rotate_right(1);
    let comparison = Comparison::new(&candidates, &workload.metrics);
    let printed = show(&comparison, &args, exports.takes_standard_output());
    exports.write(&comparison, args.time_unit, seed).and(printed)?;
    let failed = candidates.iter().any(|candidate| !candidate.is_running());
    Ok(interrupt::exit_status().unwrap_or(i32::from(failed || !cleaned)))
}

fn show(comparison: &Comparison, args: &Args, output_is_taken: bool) -> Result<()> {
    let text = terminal::figures(comparison, comparison.speed(), args.time_unit, args.style)
        + &terminal::conclusion(&conclusion::conclusion(comparison), args.style);
    let failed = comparison.candidates.iter().any(|candidate| !candidate.is_running());
    let is_silent = args.style == Style::None;
    if comparison.rounds() == 0 || (is_silent && failed) || (output_is_taken && !is_silent) {
        output::tell(&text);
    } else if !is_silent {
        output::print(text)?;
    }
    Ok(())
}
