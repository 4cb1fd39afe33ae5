//! A command with an allocator, and all that has been found out about it.

use anyhow::Result;

use super::allocator::{Allocator, Prepared};
use super::failure::Failure;
use super::proof::Proof;
use super::statistics;
use super::workload::Task;
use crate::runner::os::Usage;

pub struct Candidate {
    pub name: String,
    /// The name for places where it stands without the command.
    pub title: String,
    pub task: Task,
    pub allocator: Allocator,
    pub prepared: Prepared,
    pub proof: Proof,
    pub output: OutputMatch,
    /// The peak of all its processes together, if there were several or it is a server.
    pub tree_memory: Option<u64>,
    /// One for each round.
    pub samples: Vec<Sample>,
    pub failure: Option<Failure>,
}

/// One timed run. For a server, the work and the memory are the server's.
#[derive(Clone, Debug, Default)]
pub struct Sample {
    pub seconds: f64,
    pub usage: Usage,
    pub memory: u64,
    pub exit_code: i32,
    pub metrics: Vec<f64>,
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
            tree_memory: None,
            samples: Vec::new(),
            failure: None,
        })
    }

    pub fn is_running(&self) -> bool {
        self.failure.is_none()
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

    /// The one figure for its memory.
    pub fn peak_memory(&self) -> Option<u64> {
        self.own_memory().map(|own| own.max(self.tree_memory.unwrap_or(0)))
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
