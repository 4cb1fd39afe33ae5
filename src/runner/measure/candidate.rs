//! A command with an allocator, and all that has been found out about it.

use anyhow::Result;

use super::allocator::{Allocator, Prepared, tunes};
use super::failure::Failure;
use super::proof::Proof;
use super::sample::Sample;
use super::statistics;
use super::workload::Task;

pub struct Candidate {
    pub name: String,
    /// The name for places where it stands without the command.
    pub title: String,
    pub task: Task,
    pub allocator: Allocator,
    pub prepared: Prepared,
    pub proof: Proof,
    pub output: OutputMatch,

    /// One for each round.
    pub samples: Vec<Sample>,
    pub failure: Option<Failure>,
}

/// How a candidate's output relates to that of the one it is checked against.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OutputMatch {
    Unchecked,
    Same,
    Differs,
    /// The command's output changes from run to run, whatever the allocator.
    Varies,
    /// It differs, but it comes from another command.
    OtherCommand,
}

impl Candidate {
    pub fn new(name: String, task: Task, allocator: Allocator) -> Result<Self> {
        Ok(Self {
            title: name.clone(),
            name,
            prepared: allocator.prepare(&task.subject().main_program())?,
            task,
            allocator,
            proof: Proof { active: false, remark: None },
            output: OutputMatch::Unchecked,

            samples: Vec::new(),
            failure: None,
        })
    }

    pub fn is_running(&self) -> bool {
        self.failure.is_none()
    }

    /// The statuses of its timed runs, in ascending order.
    pub fn statuses(&self) -> Vec<i32> {
        let mut codes: Vec<_> = self.samples.iter().map(|sample| sample.exit_code).collect();
        codes.sort();
        codes
    }

    pub fn leaves_work(&self) -> bool {
        self.samples.iter().any(|sample| sample.left_work)
    }

    /// Its name, with any settings that the name does not show.
    pub fn full_name(&self) -> String {
        match self.unnamed_variables() {
            Some(variables) => format!("{} (with {variables})", self.name),
            None => self.name.clone(),
        }
    }

    pub fn unnamed_variables(&self) -> Option<String> {
        let is_named =
            |(name, _): &(String, String)| !tunes(name) || self.name.contains(&format!("{name}="));
        (!self.allocator.variables.iter().all(is_named)).then(|| self.allocator.assignments())
    }

    pub fn series(&self, figure: impl Fn(&Sample) -> f64) -> Vec<f64> {
        self.samples.iter().map(figure).collect()
    }

    pub fn median(&self, figure: impl Fn(&Sample) -> f64) -> Option<f64> {
        statistics::median(&self.series(figure))
    }

    pub fn mean(&self, figure: impl Fn(&Sample) -> f64) -> Option<f64> {
        statistics::mean(&self.series(figure))
    }

    /// The typical peak of its largest process, or of a server.
    pub fn own_memory(&self) -> Option<u64> {
        self.median(|sample| sample.memory as f64).map(|bytes| bytes as u64)
    }

    /// The typical peak of all its processes together, if they were sampled.
    pub fn tree_memory(&self) -> Option<u64> {
        let peaks: Vec<_> =
            self.samples.iter().filter_map(|one| Some(one.tree_memory? as f64)).collect();
        statistics::median(&peaks).map(|bytes| bytes as u64).filter(|&bytes| bytes > 0)
    }

    /// The one figure for its memory.
    pub fn peak_memory(&self) -> Option<u64> {
        self.median(|sample| sample.peak_memory() as f64).map(|bytes| bytes as u64)
    }

    /// The command line that a user would type to get this candidate.
    pub fn command_line(&self) -> String {
        self.task.subject().behind(&self.allocator.prefix())
    }
}

impl OutputMatch {
    pub fn matches(self) -> Option<bool> {
        match self {
            Self::Same => Some(true),
            Self::Differs | Self::OtherCommand => Some(false),
            Self::Unchecked | Self::Varies => None,
        }
    }

    pub fn word(self) -> &'static str {
        match self {
            Self::Unchecked => "",
            Self::Same => "same",
            Self::Differs | Self::OtherCommand => "differs",
            Self::Varies => "varies",
        }
    }
}
