//! `--warm-memory`, and noticing when it is needed.
//!
//! A virtual machine's host takes back memory that the guest has left free for a moment. Touching
//! such cold memory costs up to ten times the system time, so a run is fast or slow according to
//! what ran before it. Memory that was released just now is still backed.

use std::ffi::OsString;
use std::hint::black_box;
use std::str::FromStr;

use anyhow::{Context, Result};
use memmap2::MmapMut;

use super::sample::Sample;
use super::statistics;
use crate::runner::base::units::{Bytes, parse_size};
use crate::runner::os::memory;

const FLAG: &str = "--warm-memory";
const MIB: u64 = 1 << 20;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Warming {
    Auto,
    Bytes(u64),
}

impl FromStr for Warming {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.trim().eq_ignore_ascii_case("auto") {
            return Ok(Self::Auto);
        }
        match (parse_size(text)?, memory::available_bytes()) {
            (..MIB, _) => Err("expected auto, or a size of at least 1M, such as 512M".into()),
            (bytes, Some(available)) if bytes > available => {
                Err(format!("only {} of memory is available", Bytes(available)))
            }
            (bytes, _) => Ok(Self::Bytes(bytes)),
        }
    }
}

impl Warming {
    /// For a command that has been seen to need `peak` bytes.
    pub fn bytes(self, peak: u64) -> u64 {
        match self {
            Self::Bytes(bytes) => bytes,
            Self::Auto => {
                let room = memory::available_bytes().map_or(u64::MAX, |available| available / 2);
                (peak + peak / 4 + 64 * MIB).min(room)
            }
        }
    }
}

/// Joins the flag and a size after it with `=`. The size is optional, so the parser alone could not
/// tell it from a command.
pub fn join_size(arguments: &mut Vec<OsString>) {
    let is_size = |word: &str| word == "auto" || parse_size(word).is_ok();
    let mut options = arguments.windows(2).take_while(|pair| pair[0] != "--");
    if let Some(at) =
        options.position(|pair| pair[0] == FLAG && pair[1].to_str().is_some_and(is_size))
    {
        let size = arguments.remove(at + 1);
        arguments[at].extend(["=".into(), size]);
    }
}

pub fn warm(bytes: u64) -> Result<()> {
    let mut memory = MmapMut::map_anon(bytes as usize)
        .with_context(|| format!("{FLAG}: cannot map {}", Bytes(bytes)))?;
    // Free huge pages are what the host takes back, and they are the quickest to touch.
    #[cfg(target_os = "linux")]
    let _ = memory.advise(memmap2::Advice::HugePage);
    memory.iter_mut().step_by(rustix::param::page_size()).for_each(|byte| *byte = 1);
    black_box(&mut memory);
    Ok(())
}

/// The lowest and a high system time of these runs, if cold memory would explain the gap: the same
/// page faults took much longer in some runs, by enough to move the result.
pub fn erratic_system_time(samples: &[Sample]) -> Option<[f64; 2]> {
    if samples.len() < 5 || samples.iter().any(|sample| sample.warmed_bytes > 0) {
        return None;
    }
    let series = |figure: fn(&Sample) -> f64| samples.iter().map(figure).collect::<Vec<_>>();
    // One slow run can have any cause, so the slowest tenth is left out.
    let spread = |figure| {
        let mut values = series(figure);
        values.sort_by(f64::total_cmp);
        [values[0], values[values.len() - 1 - values.len().div_ceil(10)]]
    };
    let [low, high] = spread(|sample| sample.usage.system);
    let [fewest_faults, most_faults] = spread(|sample| sample.faults() as f64);
    // The kernel only estimates the split of processor time, so the sum must have moved too.
    let [least_total, most_total] = spread(|sample| sample.usage.seconds());
    let excess = (high - low).min(most_total - least_total);
    let seconds = statistics::median(&series(|sample| sample.seconds))?;
    let mebibytes = statistics::median(&series(|sample| (sample.peak_memory() / MIB) as f64))?;
    // Cold memory has been measured at 2 ms for each MiB.
    let is_plausible = mebibytes >= 32.0 && excess <= mebibytes * 0.01;
    let matters = high >= 2.0 * low && excess >= (0.1 * seconds).max(0.02);
    (is_plausible && matters && most_faults <= fewest_faults * 1.25).then_some([low, high])
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::runner::os::Usage;

    fn runs(system_times: &[f64]) -> Vec<Sample> {
        let run = |&system: &f64| Sample {
            seconds: 1.0 + system,
            usage: Usage { user: 1.0, system, minor_faults: 500, major_faults: 0 },
            memory: 700 * MIB,
            ..Sample::default()
        };
        system_times.iter().map(run).collect()
    }

    #[test]
    fn only_the_pattern_of_cold_memory_is_noticed() {
        let cold = runs(&[0.12, 1.5, 0.13, 0.9, 0.12, 1.2]);
        assert_eq!(erratic_system_time(&cold), Some([0.12, 1.2]));
        assert_eq!(erratic_system_time(&runs(&[0.12, 0.14, 0.13, 1.5, 0.12, 0.15])), None);
        assert_eq!(erratic_system_time(&runs(&[0.01, 0.04, 0.01, 0.05, 0.01, 0.04])), None);
        let other_causes: [fn(&mut Sample); 4] = [
            |run| run.warmed_bytes = MIB,
            |run| run.memory = 4 * MIB,
            |run| run.usage.minor_faults = (run.usage.system * 1e5) as u64,
            |run| run.usage.user = 2.0 - run.usage.system,
        ];
        for change in other_causes {
            let mut changed = cold.clone();
            changed.iter_mut().for_each(change);
            assert_eq!(erratic_system_time(&changed), None);
        }
    }

    #[test]
    fn a_size_after_the_flag_is_its_value_and_a_command_is_not() {
        let joined = |line: &str| {
            let mut words: Vec<_> = line.split(' ').map(OsString::from).collect();
            join_size(&mut words);
            words.join(" ".as_ref())
        };
        assert_eq!(joined("--warm-memory 1G -- ls"), "--warm-memory=1G -- ls");
        for line in ["--warm-memory ls", "-- ls --warm-memory 1G", "ls --warm-memory"] {
            assert_eq!(joined(line), line);
        }
    }
}
