//! Which candidates a command line asks for, and what each is called.

use std::collections::BTreeMap;

use anyhow::Result;

use crate::runner::base::failure::usage;
use crate::runner::measure::allocator::{Allocator, Heap};
use crate::runner::measure::candidate::Candidate;
use crate::runner::measure::parameters::{ParameterArgs, check_count};
use crate::runner::measure::rivals;
use crate::runner::measure::workload::{Task, Workload};

#[derive(clap::Args)]
#[command(next_help_heading = "Candidates")]
pub struct CandidateArgs {
    /// An allocator to compare; the first is the reference
    ///
    /// BASE is system, glibc-huge, mishim, mimalloc, jemalloc, tcmalloc or a library's path; with
    /// -lean, as in glibc-lean or jemalloc-lean, a rival has its usual settings for memory. Each
    /// ITEM is VARIABLE=VALUE, label=TEXT or, for mishim, SETTING=VALUE or config=FILE. For example:
    /// -a mishim:boost,huge-pages=always -a ./libmine.so:MINE_ARENAS=1,label=mine
    ///
    /// A single allocator for a single command is compared with the system's. Without -a, a single
    /// command runs on all that are installed, and several run on the system's.
    #[arg(short, long = "allocator", value_name = "BASE[:ITEM,...]")]
    allocators: Vec<String>,
    /// Give the first command the first allocator and so on, instead of trying each with each
    #[arg(long, requires = "allocators")]
    pair: bool,
    /// Do not add each rival at its leanest settings, nor glibc-lean for a server
    #[arg(long)]
    no_lean: bool,
    /// Name the commands, or all the candidates, in order
    #[arg(short = 'n', long = "command-name", value_name = "NAME")]
    names: Vec<String>,
    #[command(flatten)]
    parameters: ParameterArgs,
}

impl CandidateArgs {
    pub fn candidates(&self, workload: &Workload) -> Result<Vec<Candidate>> {
        let tasks = workload.tasks(&self.parameters.combinations()?)?;
        let mut pairs = self.pairs(&tasks, workload.command_count())?;
        let names_candidates = self.names.len() == pairs.len() && pairs.len() > tasks.len();
        if self.names.len() > tasks.len() && !names_candidates {
            let (commands, candidates) = (tasks.len(), pairs.len());
            return Err(usage(format!(
                "-n is given {} times, for {commands} commands and {candidates} candidates",
                self.names.len()
            )));
        }
        if !self.no_lean && !self.pair {
            add_lean_rivals(&mut pairs, &tasks);
        }
        let allocators_differ = pairs.iter().any(|(_, allocator)| *allocator != pairs[0].1);
        let (mut candidates, mut counts) = (Vec::new(), BTreeMap::new());
        for (position, (index, allocator)) in pairs.into_iter().enumerate() {
            let task = &tasks[index];
            let given = self.name(if names_candidates { position } else { index }, workload, task);
            let is_whole = given.is_some() && (names_candidates || self.pair);
            let command = given.unwrap_or_else(|| describe(task, &tasks));
            let title = match allocators_differ && !is_whole {
                true => format!("{command} [{}]", allocator.name),
                false => command,
            };
            let name =
                if tasks.len() == 1 && !is_whole { allocator.name.clone() } else { title.clone() };
            let name = unique(name, &mut counts);
            candidates.push(Candidate { title, ..Candidate::new(name, task.clone(), allocator)? });
        }
        Ok(candidates)
    }

    /// Each candidate as the index of its task, and its allocator.
    fn pairs(&self, tasks: &[Task], commands: usize) -> Result<Vec<(usize, Allocator)>> {
        let mut named: Vec<_> = self.allocators.iter().map(String::as_str).collect();
        if self.pair && ![commands, tasks.len()].contains(&named.len()) {
            return Err(usage(format!("--pair needs one -a for each command ({commands})")));
        }
        match (named.len(), tasks.len()) {
            (0, 1) => named = rivals::default_candidates(),
            (0, _) => named.push("system"),
            (1, 1) if !self.pair => named.insert(0, "system"),
            _ => {}
        }
        check_count(tasks.len() * if self.pair { 1 } else { named.len() })?;
        let mut pairs = Vec::new();
        for (index, task) in tasks.iter().enumerate() {
            for text in if self.pair { &named[index % named.len()..][..1] } else { &named[..] } {
                pairs.push((index, Allocator::parse(&task.parameters.fill(text))?));
            }
        }
        Ok(pairs)
    }

    /// With parameters, one name for each command as written serves all its variants.
    fn name(&self, index: usize, workload: &Workload, task: &Task) -> Option<String> {
        let repeats = !task.parameters.0.is_empty() && self.names.len() == workload.command_count();
        let name = self.names.get(if repeats { index % self.names.len() } else { index })?;
        Some(task.parameters.fill(name))
    }
}

/// Memory is judged too, and rivals that are tuned for speed would flatter us there. These come
/// last, so that the candidates that were asked for keep their places.
fn add_lean_rivals(pairs: &mut Vec<(usize, Allocator)>, tasks: &[Task]) {
    for (index, allocator) in pairs.clone() {
        let for_server = tasks[index].server.is_some() && allocator.heap != Heap::System;
        let glibc = for_server.then(|| pairs[0].1.replaced_by("glibc-lean")).flatten();
        for lean in allocator.lean_variant().into_iter().chain(glibc) {
            let is_there = |(task, other): &(usize, Allocator)| {
                (*task, &other.heap, &other.variables) == (index, &lean.heap, &lean.variables)
            };
            if !pairs.iter().any(is_there) {
                pairs.push((index, lean));
            }
        }
    }
}

/// The command, with its parameters if they do not show in it.
fn describe(task: &Task, all: &[Task]) -> String {
    let line = &task.script.line;
    if !all.iter().any(|other| other.script.line == *line && other.parameters != task.parameters) {
        return line.clone();
    }
    let values: Vec<_> =
        task.parameters.0.iter().map(|(name, value)| format!("{name} = {value}")).collect();
    format!("{line} ({})", values.join(", "))
}

fn unique(name: String, counts: &mut BTreeMap<String, usize>) -> String {
    match *counts.entry(name.clone()).and_modify(|count| *count += 1).or_insert(1) {
        1 => name,
        count => format!("{name} #{count}"),
    }
}
