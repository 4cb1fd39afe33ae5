//! `mishim tune`.

mod changes;
mod goal;
mod search;

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::Result;

use crate::runner::base::failure::usage;
use crate::runner::base::files::OutputFile;
use crate::runner::base::output;
use crate::runner::base::units::parse_duration;
use crate::runner::base::units::{Bytes, parse_size};
use crate::runner::config::{Choices, config_file};
use crate::runner::measure::allocator::Heap;
use crate::runner::measure::candidate::Candidate;
use crate::runner::measure::comparison::{Comparison, Verdict};
use crate::runner::measure::conclusion::Conclusion;
use crate::runner::measure::engine::Engine;
use crate::runner::measure::parameters::Parameters;
use crate::runner::measure::progress::Progress;
use crate::runner::measure::statistics::Ratio;
use crate::runner::measure::terminal::{self, Style};
use crate::runner::measure::wording;
use crate::runner::measure::workload::{Output, Workload};
use crate::runner::os::interrupt;
use goal::Goal;
use search::{Findings, Search};

const USUAL_FILE: &str = "mishim.toml";
const SIGNATURE: &str = "# Written by mishim tune.";

#[derive(clap::Args)]
pub struct Args {
    /// Write the settings here, for `mishim run --config` [default: mishim.toml]
    #[arg(short = 'o', value_name = "FILE")]
    file: Option<PathBuf>,
    /// What to choose the settings for
    #[arg(long, value_enum, ignore_case = true, default_value = "speed")]
    goal: Goal,

    /// Take at most about this long
    #[arg(long, value_name = "TIME", default_value = "2m", value_parser = parse_duration)]
    time_budget: Duration,
    /// Time at most NUM rounds in each step of the search
    #[arg(short = 'M', long, value_name = "NUM", default_value_t = 200)]
    #[arg(value_parser = clap::value_parser!(u32).range(7..))]
    max_runs: u32,
    /// Discard settings whose peak memory is above SIZE
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    max_memory: Option<u64>,
    #[command(flatten)]
    workload: Workload,
}

enum Outcome {
    /// The finalist, for the reason given.
    Tuned(String),
    Default,
    /// Why there is nothing to recommend.
    Nothing(String),
}

pub fn execute(args: Args) -> Result<i32> {
    let workload = &args.workload;
    let [task] = workload
        .tasks(&[Parameters::default()])?
        .try_into()
        .map_err(|_| usage("tune takes one command: put it in quotes, or after --"))?;
    args.goal.check(&task)?;
    let file = args.output_file()?;
    let engine = Engine::new(workload, Progress::new(task.output != Output::Inherit))?;
    let mut search = Search {
        engine,
        workload,
        task,
        deadline: Instant::now() + args.time_budget,
        max_rounds: args.max_runs as usize,
        max_memory: args.max_memory,
        goal: args.goal,
        findings: Findings::default(),
    };
    let work = search.run();
    let cleaned = search.engine.finish(work)?;

    let findings = search.findings;
    let comparison = Comparison::new(&findings.finals, &workload.metrics);
    let outcome = decide(&comparison, findings.has_finalist, args.goal, args.max_memory);
    let figures = terminal::figures(&comparison, args.goal.figure(&comparison), None, Style::Auto);
    output::print(search_summary(&findings) + &figures)?;
    let conclusion = args.conclude(&outcome, &comparison, &file)?;
    output::print(terminal::conclusion(&conclusion, Style::Auto))?;
    let failed = !cleaned || matches!(outcome, Outcome::Nothing(_));
    Ok(interrupt::exit_status().unwrap_or(failed.into()))
}

fn decide(comparison: &Comparison, has_finalist: bool, goal: Goal, limit: Option<u64>) -> Outcome {
    let is_eligible = |one: &&Candidate| {
        search::disqualification(one).or(search::over_limit(one, limit)).is_none()
    };
    let baseline = &comparison.candidates[0];
    let finalist = comparison.candidates.get(1).filter(|_| has_finalist).filter(is_eligible);
    match (finalist, limit) {
        _ if interrupt::exit_status().is_some() => {
            Outcome::Nothing("The search was interrupted".into())
        }
        _ if !baseline.is_running() => Outcome::Nothing("The command failed".into()),
        (Some(_), _)
            if comparison.verdict_on(goal.figure(comparison), 1) == Some(Verdict::Faster) =>
        {
            Outcome::Tuned(goal.advantage(comparison, 1))
        }
        _ if is_eligible(&baseline) && (has_finalist || !baseline.allocator.is_plain()) => {
            Outcome::Default
        }
        (Some(finalist), Some(limit)) if !is_eligible(&baseline) => Outcome::Tuned(format!(
            "{} is the {} found within {}, which {} exceeds.",
            finalist.name,
            goal.superlative(),
            Bytes(limit),
            baseline.name
        )),
        (_, Some(limit)) if search::over_limit(baseline, Some(limit)).is_some() => {
            Outcome::Nothing(format!("No setting kept the command within {}", Bytes(limit)))
        }
        _ => Outcome::Nothing("No setting of mishim passed the checks".into()),
    }
}

/// What was tried, and what was thrown out.
fn search_summary(findings: &Findings) -> String {
    let mut text = String::new();
    if findings.tried > 0 {
        text += &format!("Tried {} settings", findings.tried);
        if findings.skipped > 0 {
            text += &format!("; a larger --time-budget would reach {} more", findings.skipped);
        }
        text += ".\n";
    }
    let mut discarded: Vec<_> = findings.discarded.iter().collect();
    discarded.sort_by_key(|(_, reason)| reason);
    for group in discarded.chunk_by(|a, b| a.1 == b.1) {
        let names: Vec<_> = group.iter().map(|(name, _)| name.as_str()).collect();
        text +=
            &terminal::wrapped(&format!("Discarded {}: {}.", names.join("; "), group[0].1), "  ");
    }
    if text.is_empty() { text } else { text + "\n" }
}

impl Args {
    fn path(&self) -> &Path {
        self.file.as_deref().unwrap_or(Path::new(USUAL_FILE))
    }

    /// A file that the user did not name is replaced only if we wrote it.
    fn output_file(&self) -> Result<OutputFile> {
        let is_foreign =
            || std::fs::read(USUAL_FILE).is_ok_and(|old| !old.starts_with(SIGNATURE.as_bytes()));
        if self.file.is_none() && is_foreign() {
            return Err(usage(format!(
                "{USUAL_FILE} exists and tune did not write it; name a file with -o"
            )));
        }
        OutputFile::check(self.path())
    }

    /// Writes the file, if there is something to write, and says what came of the search.
    fn conclude(
        &self,
        outcome: &Outcome,
        comparison: &Comparison,
        file: &OutputFile,
    ) -> Result<Conclusion> {
        let baseline = &comparison.candidates[0];
        let subject = baseline.task.subject();
        let write = |choices: &Choices| {
            let origin = format!("{SIGNATURE}\n# For: {}\n", output::clipped(&subject.line, 200));
            file.write((origin + &config_file::render(choices)).as_bytes())
        };
        let path = self.path().to_string_lossy();
        let (text, chosen) = match outcome {
            Outcome::Nothing(reason) => {
                return Ok(Conclusion {
                    text: format!("{reason}, so no file was written."),
                    ..Conclusion::default()
                });
            }
            Outcome::Tuned(reason) => (reason.clone(), 1),
            Outcome::Default => {
                (format!("Nothing beat {} by more than the noise.", baseline.name), 0)
            }
        };
        let text = text + &system_remark(comparison, self.goal, chosen);
        match &comparison.candidates[chosen].allocator.heap {
            // A script counts on the file that it named, and an earlier result must not linger.
            Heap::Shim(choices) if chosen > 0 || self.file.is_some() || self.path().exists() => {
                write(choices)?;
                let prefix = format!("mishim run --config {} -- ", shell_words::quote(&path));
                let text = format!("{text} The settings are in {path}. To use them:");
                Ok(Conclusion {
                    text,
                    command: Some(subject.behind(&prefix)),
                    ..Conclusion::default()
                })
            }
            _ => Ok(Conclusion { text, ..Conclusion::default() }),
        }
    }
}

/// The best of our settings may still lose to none at all.
fn system_remark(comparison: &Comparison, goal: Goal, chosen: usize) -> String {
    let system = comparison.candidates.iter().position(|one| one.allocator.is_plain());
    let figure = goal.figure(comparison);
    let lead = system
        .and_then(|system| comparison.gain(figure, system, chosen))
        .filter(|lead| lead.is_above_one() && lead.estimate >= 1.0 + figure.least_difference());
    let remark = |lead: Ratio| match goal {
        Goal::Speed => {
            format!(" The system's allocator did better still ({}).", wording::times(Some(lead)))
        }
        _ => format!(
            " The system's allocator needs less still ({}).",
            wording::times(Some(lead.inverse()))
        ),
    };
    lead.map(remark).unwrap_or_default()
}
