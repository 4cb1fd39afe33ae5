//! The result of a check, as text and as JSON.

use serde_json::{Value, json};

use crate::runner::base::output::printable;
use crate::runner::inspect::{Finding, Severity};

const FORMAT: u32 = 1;

pub struct Diagnosis {
    /// The lines that the text starts with.
    pub summary: Vec<String>,
    /// An object that holds the same for JSON.
    pub facts: Value,
    pub findings: Vec<Finding>,
}

impl Diagnosis {
    pub fn json(mut self) -> String {
        self.facts["format"] = json!(FORMAT);
        self.facts["findings"] = json!(self.findings);
        format!("{:#}\n", self.facts)
    }

    pub fn text(&self) -> String {
        let summary = self.summary.iter().map(|line| printable(line) + "\n").collect();
        let blocks = [summary, self.findings.iter().map(paragraph).collect::<String>()];
        blocks.into_iter().filter(|block| !block.is_empty()).collect::<Vec<_>>().join("\n")
    }
}

/// Lines are never wrapped, so that the commands in them can be copied.
fn paragraph(finding: &Finding) -> String {
    let label = match finding.severity {
        Severity::Info => "info",
        Severity::Warning => "warning",
        Severity::NoEffect => "no effect",
        Severity::Harmful => "harmful",
        Severity::Error => "error",
    };
    format!(
        "{label:<10} {}\n{:>12} {}\n",
        printable(&finding.cause),
        ">",
        printable(&finding.advice)
    )
}
