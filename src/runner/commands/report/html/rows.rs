//! The rows of the page's table, which are those of the text.

use std::collections::HashMap;

use serde::Serialize;

use crate::runner::commands::report::changes;
use crate::runner::commands::report::subject::Report;
use crate::runner::profile::recording::trace::Call;
use crate::runner::profile::recording::{StackId, summary};

const LABEL_COLUMNS: usize = 400;

/// A location, a label, and the name of the function that leads it.
#[derive(Serialize)]
pub struct Row<'a>(String, String, &'a str);

#[derive(Default)]
pub struct Rows<'a> {
    /// In the order that breaks ties.
    pub all: Vec<Row<'a>>,
    /// By whether it is the base's, and the stack.
    pub of_stack: HashMap<(bool, StackId), u32>,
}

impl<'a> Rows<'a> {
    pub fn of(report: &'a Report) -> Self {
        let mut rows = Self::default();
        if report.base.is_some() {
            for row in changes::rows(report) {
                rows.add(row.call, row.label(), row.stacks);
            }
        } else {
            for row in summary::rows(&report.profile) {
                rows.add(
                    row.call,
                    row.label(LABEL_COLUMNS),
                    row.stacks.iter().map(|&it| (false, it)).collect(),
                );
            }
        }
        rows
    }

    fn add(&mut self, call: Call<'a>, label: String, stacks: Vec<(bool, StackId)>) {
        self.of_stack.extend(stacks.into_iter().map(|stack| (stack, self.all.len() as u32)));
        self.all.push(Row(call.location(), label, call.name));
    }
}
