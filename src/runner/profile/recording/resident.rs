//! What a process's resident memory consists of, and which part of it is growing.

use serde::{Deserialize, Serialize};

use super::{Process, Profile, StackId};
use crate::runner::base::units::{self, Bytes};

/// Less growth than this, or than a fiftieth of the whole, is taken for noise.
const LEAST_GROWTH: u64 = 2 << 20;
/// Any program needs this much to get going.
const START_UP_BYTES: u64 = 8 << 20;
/// A shorter run has no trend.
const SHORTEST_TREND_NS: u64 = 1_000_000_000;

/// Resident bytes at one moment. With the profiler's, they add up to the kernel's figure.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reading {
    pub time_ns: u64,
    pub live_bytes: u64,
    pub free_bytes: u64,
    pub mappings_bytes: u64,
    pub stacks_and_files_bytes: u64,
    pub profiler_bytes: u64,
}

/// The anonymous memory that one call stack mapped.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct MappingSite {
    pub stack: StackId,
    pub calls: u64,
    /// Still mapped, whether or not it was ever touched.
    pub mapped_bytes: u64,
    /// At the last reading, and at the largest. None if the process's memory was closed to us.
    pub resident_bytes: Option<u64>,
    pub resident_bytes_at_peak: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Part {
    Live,
    Free,
    Mappings,
    StacksAndFiles,
}

impl Part {
    pub const ALL: [Self; 4] = [Self::Live, Self::Free, Self::Mappings, Self::StacksAndFiles];

    pub fn of(self, reading: &Reading) -> u64 {
        match self {
            Self::Live => reading.live_bytes,
            Self::Free => reading.free_bytes,
            Self::Mappings => reading.mappings_bytes,
            Self::StacksAndFiles => reading.stacks_and_files_bytes,
        }
    }

    pub fn title(self) -> &'static str {
        match self {
            Self::Live => "live blocks",
            Self::Free => "free memory that the allocator holds",
            Self::Mappings => "the program's own mappings",
            Self::StacksAndFiles => "stacks and files",
        }
    }

    fn advice(self, process: &Process) -> &'static str {
        match self {
            Self::Live => {
                "That is a leak or a cache, unless the work needs it: `report --metric live` shows \
                 who holds them."
            }
            Self::Free if process.heap.as_deref() == Some("mimalloc") => {
                "That is fragmentation: look for long-lived blocks among short-lived ones of their \
                 size, or compare with `--heap system`."
            }
            Self::Free => "That is fragmentation: try `--heap mimalloc`, or call malloc_trim.",
            Self::Mappings if process.mappings.is_empty() => {
                "That is memory outside malloc: start the program under `mishim profile` to see who \
                 maps it, or use its runtime's heap tools."
            }
            Self::Mappings => {
                "That is memory outside malloc: see who maps it, and for a runtime's heap use that \
                 runtime's tools."
            }
            Self::StacksAndFiles => {
                "That is memory outside malloc: count the threads, and list the files with `pmap -x`."
            }
        }
    }
}

impl Reading {
    /// Without the profiler's tables.
    pub fn total(&self) -> u64 {
        Part::ALL.iter().fold(0, |sum, part| sum.saturating_add(part.of(self)))
    }

    /// The part that has gained the most, and how much.
    fn largest_gain(&self, earlier: &Self) -> (Part, u64) {
        let gains = Part::ALL.map(|part| (part, part.of(self).saturating_sub(part.of(earlier))));
        gains.into_iter().fold(gains[0], |best, it| if it.1 > best.1 { it } else { best })
    }
}

/// What a process's readings amount to.
pub struct Trend {
    pub last: Reading,
    pub peak: Reading,
    /// Halfway through, since the first half includes warming up. None after a short run.
    pub middle: Option<Reading>,
    pub growing: Option<Part>,
    pub sentence: String,
}

impl Trend {
    pub fn of(process: &Process, is_attached: bool) -> Option<Self> {
        let readings = &process.resident;
        let (first, last) = (*readings.first()?, *readings.last()?);
        let peak = *readings.iter().max_by_key(|reading| reading.total())?;
        let span = last.time_ns.saturating_sub(first.time_ns);
        let middle = readings.iter().rfind(|it| it.time_ns <= first.time_ns + span / 2);
        let middle = middle.copied().filter(|_| span >= SHORTEST_TREND_NS);
        let least = LEAST_GROWTH.max(last.total() / 50);
        let recent = middle.filter(|it| last.total().saturating_sub(it.total()) >= least);
        let mostly = |now: &Reading, earlier: &Reading| {
            let (part, gain) = now.largest_gain(earlier);
            format!("mostly in {} (+{}). {}", part.title(), Bytes(gain), part.advice(process))
        };
        let grown = |earlier: &Reading| Bytes(last.total().saturating_sub(earlier.total()));
        let since = |earlier: &Reading| {
            units::duration(last.time_ns.saturating_sub(earlier.time_ns) as f64 / 1e9)
        };
        let start = if is_attached { first } else { Reading::default() };
        let notable = if is_attached { least } else { START_UP_BYTES };
        let sentence = match (recent, middle) {
            (Some(it), _) => {
                format!(
                    "It grew by {} in the last {}, {}",
                    grown(&it),
                    since(&it),
                    mostly(&last, &it)
                )
            }
            _ if peak.total() / 2 > last.total().max(START_UP_BYTES) => {
                let (part, bytes) = peak.largest_gain(&Reading::default());
                format!(
                    "It has fallen from its peak, which was mostly {} ({}).",
                    part.title(),
                    Bytes(bytes)
                )
            }
            (_, Some(it)) if grown(&start).0 >= notable => format!(
                "It has not grown in the last {}. Before that it grew by {}, {}",
                since(&it),
                grown(&start),
                mostly(&last, &start)
            ),
            (_, None) if grown(&start).0 >= notable => {
                format!("It grew by {}, {}", grown(&start), mostly(&last, &start))
            }
            (_, Some(it)) => format!("It has not grown in the last {}.", since(&it)),
            (_, None) => "The run was too short to show growth.".to_owned(),
        };
        let whole_run = (middle.is_none() && grown(&start).0 >= notable).then_some(start);
        let growing = recent.or(whole_run).map(|earlier| last.largest_gain(&earlier).0);
        Some(Self { last, peak, middle, growing, sentence })
    }

    /// The process that is growing fastest, or else the largest.
    pub fn foremost(profile: &Profile) -> Option<(&Process, Self)> {
        let processes = profile.processes.iter();
        let trends = processes.filter_map(|it| Some((it, Self::of(it, profile.attached)?)));
        trends.max_by_key(|(_, trend)| {
            let middle = trend.middle.filter(|_| trend.growing.is_some());
            (middle.map(|it| trend.last.total().saturating_sub(it.total())), trend.peak.total())
        })
    }
}

/// Such as "mimalloc's heap". None for a profile from before that was recorded.
pub fn heap_title(process: &Process) -> Option<&'static str> {
    Some(match process.heap.as_deref()? {
        "mimalloc" => "mimalloc's heap",
        "system" => "the system's heap",
        _ => "a heap of its own",
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// One reading a second, in MiB of live blocks and of free memory.
    fn trend(sizes: &[(u64, u64)], is_attached: bool) -> Trend {
        let reading = |(second, &(live, free)): (u64, _)| Reading {
            time_ns: second * 1_000_000_000,
            live_bytes: live << 20,
            free_bytes: free << 20,
            ..Reading::default()
        };
        let resident = (0..).zip(sizes).map(reading).collect();
        Trend::of(&Process { resident, ..Process::default() }, is_attached).unwrap()
    }

    #[test]
    fn the_second_half_decides_what_is_growing() {
        let after_warming_up = trend(&[(0, 0), (500, 0), (500, 10), (500, 30), (500, 50)], false);
        assert_eq!(after_warming_up.growing, Some(Part::Free));
        assert!(after_warming_up.sentence.starts_with("It grew by 40 MiB in the last 2.00 s"));
        assert_eq!(trend(&[(10, 5), (20, 5), (30, 5)], false).growing, Some(Part::Live));
    }

    #[test]
    fn a_steady_or_shrinking_process_is_not_called_growing() {
        for (sizes, is_attached, expected) in [
            ([(0, 0), (500, 0), (501, 2)], false, "It has not grown in the last 1.00 s. Before"),
            ([(500, 0), (500, 0), (490, 10)], true, "It has not grown in the last 1.00 s."),
            ([(0, 0), (500, 0), (1, 9)], false, "It has fallen from its peak"),
        ] {
            let Trend { growing, sentence, .. } = trend(&sizes, is_attached);
            assert!(growing.is_none() && sentence.starts_with(expected), "{sentence}");
        }
    }
}
