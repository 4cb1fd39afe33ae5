//! `profile --at-memory`: noticing that a tree of processes has passed a size.

use std::str::FromStr;
use std::time::{Duration, Instant};

use anyhow::Result;

use crate::runner::base::failure::usage;
use crate::runner::base::units::{Bytes, parse_size};
use crate::runner::os::control_group::{self, Limited};
use crate::runner::os::process_tree::{self, Process};

const SHORTEST_PAUSE: Duration = Duration::from_millis(20);
/// Looking takes at most about this fraction of one core.
const DUTY: u32 = 20;

#[derive(Clone, Copy)]
pub enum Threshold {
    Bytes(u64),
    /// Of the control group's limit.
    Percent(f64),
}

impl FromStr for Threshold {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let threshold = match text.trim().strip_suffix('%') {
            Some(number) => number
                .trim()
                .parse()
                .ok()
                .filter(|it| (1.0..=100.0).contains(it))
                .map(Self::Percent),
            None => parse_size(text).ok().filter(|&bytes| bytes >= 1 << 20).map(Self::Bytes),
        };
        threshold.ok_or("expected a size from 1M, such as 800M, or a share from 1% to 100%")
    }
}

pub struct MemoryAlarm {
    threshold: Threshold,
    group: Option<Limited>,
    steps: Steps,
}

impl MemoryAlarm {
    pub fn new(threshold: Threshold, root: u32) -> Result<Self> {
        let group = match threshold {
            Threshold::Bytes(_) => None,
            Threshold::Percent(_) => Some(control_group::tightest_limit_on(root).ok_or_else(|| {
                usage("--at-memory: no control group limits its memory; give a size, such as 800M")
            })?),
        };
        Ok(Self { threshold, group, steps: Steps::default() })
    }

    /// Returns why a snapshot is due, if one is, and how long to wait before looking again.
    pub fn look(&mut self, root: u32) -> (Option<String>, Duration) {
        let began = Instant::now();
        (self.reason(root), SHORTEST_PAUSE.max(began.elapsed() * DUTY))
    }

    /// For when no snapshot could be taken.
    pub fn rearm(&mut self) {
        self.steps = Steps::default();
    }

    fn reason(&mut self, root: u32) -> Option<String> {
        match self.threshold {
            // The kernel goes by the whole group, which has the runner in it too.
            Threshold::Percent(percent) => {
                let group = self.group.as_ref()?;
                let (used, limit) = (group.used()?, group.limit()?);
                let is_due = self.steps.passes(used, (limit as f64 * percent / 100.0) as u64);
                is_due.then(|| {
                    format!("memory reached {} of a limit of {}", Bytes(used), Bytes(limit))
                })
            }
            Threshold::Bytes(threshold) => {
                let family = process_tree::family(root);
                // The resident size is never less than the PSS, and far quicker to read.
                let used = match family.iter().map(Process::resident_bytes).sum() {
                    resident if resident < self.steps.next(threshold) => resident,
                    _ => family.iter().map(Process::memory).sum(),
                };
                self.steps
                    .passes(used, threshold)
                    .then(|| format!("memory reached {}", Bytes(used)))
            }
        }
    }
}

/// How many steps have been passed: the threshold, and each further tenth of it.
#[derive(Default)]
struct Steps(u64);

impl Steps {
    fn next(&self, threshold: u64) -> u64 {
        threshold.saturating_add((threshold / 10).saturating_mul(self.0))
    }

    /// A step counts again once memory has been a whole step below it, as after a worker was killed.
    fn passes(&mut self, used: u64, threshold: u64) -> bool {
        let step = (threshold / 10).max(1);
        let below = |bytes: u64| bytes.checked_sub(threshold).map_or(0, |excess| excess / step + 1);
        let is_new = below(used) > self.0;
        self.0 = self.0.clamp(below(used), below(used.saturating_add(step)));
        is_new
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_tenth_counts_once_until_memory_has_fallen() {
        let mut steps = Steps::default();
        let sizes = [799, 800, 879, 790, 810, 880, 1130, 1190, 1200, 100, 805];
        let due: Vec<_> = sizes.into_iter().filter(|&used| steps.passes(used, 800)).collect();
        assert_eq!(due, [800, 880, 1130, 1200, 805]);
    }
}
