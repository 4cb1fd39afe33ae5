//! What a process's resident memory consists of, and which part of it is growing.

use serde::{Deserialize, Serialize};

use super::{Ending, Process, Profile, StackId, heap_tools};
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
    /// The four parts, with each page divided among the processes that share it.
    #[serde(default)]
    pub pss_bytes: Option<u64>,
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

    fn advice(self, process: &Process, is_attached: bool) -> String {
        let has_freed_most = || process.total().live.bytes < process.total().peak.bytes / 2.0;
        let tools = heap_tools::advice(process).filter(|_| self == Self::Mappings);
        tools.unwrap_or_else(|| match self {
            Self::Live if process.ending != Ending::Running && has_freed_most() => {
                "They were freed before the end: `report --metric peak` shows who held them."
            }
            Self::Live => {
                "That is a leak or a cache, unless the work needs it: `report --metric live` shows \
                 who holds them."
            }
            Self::Free if process.heap.as_deref() == Some("mimalloc") => {
                "That is fragmentation: look for long-lived blocks among short-lived ones of their \
                 size, or compare with `--heap system`."
            }
            Self::Free => "That is fragmentation: try `--heap mimalloc`, or call malloc_trim.",
            Self::Mappings if is_attached => {
                "That is memory outside malloc: start the program under `mishim profile` to see who \
                 maps it, or use its runtime's heap tools."
            }
            Self::Mappings if process.mappings.is_empty() => {
                "That was mapped out of the profiler's sight, by a bare system call or a second libc."
            }
            Self::Mappings => {
                "That is memory outside malloc: see who maps it, and for a runtime's heap use that \
                 runtime's tools."
            }
            Self::StacksAndFiles => {
                "That is memory outside malloc: count the threads, and list the files with `pmap -x`."
            }
        }.into())
    }
}

impl Reading {
    /// Without the profiler's tables.
    pub fn total(&self) -> u64 {
        Part::ALL.iter().fold(0, |sum, part| sum.saturating_add(part.of(self)))
    }

    pub fn share(&self) -> u64 {
        self.pss_bytes.unwrap_or(self.total())
    }

    /// The part that has gained the most, and how much.
    pub fn largest_gain(&self, earlier: &Self) -> (Part, u64) {
        let gains = Part::ALL.map(|part| (part, part.of(self).saturating_sub(part.of(earlier))));
        gains.into_iter().fold(gains[0], |best, it| if it.1 > best.1 { it } else { best })
    }
}

/// What a process's readings amount to.
pub struct Trend {
    pub last: Reading,
    pub peak: Reading,
    /// A reading at or near the peak, if the last one is very different.
    pub at_peak: Option<Reading>,
    pub growing: Option<Part>,
    growth: u64,
    pub sentence: String,
}

impl Trend {
    pub fn of(process: &Process, is_attached: bool) -> Option<Self> {
        let readings = &process.resident;
        let (first, last) = (*readings.first()?, *readings.last()?);
        let peak = *readings.iter().max_by_key(|reading| reading.total())?;
        let span = |to: &Reading| to.time_ns.saturating_sub(first.time_ns);
        // What a program frees on its way out says nothing about its growth.
        let in_use = |reading: &Reading| reading.total().saturating_sub(reading.free_bytes);
        let last_fifth = readings.iter().rposition(|it| span(it) <= span(&last) - span(&last) / 5);
        let fullest = *readings[last_fifth.unwrap_or(0)..].iter().max_by_key(|it| in_use(it))?;
        let is_teardown = process.ending != Ending::Running
            && in_use(&fullest) - in_use(&last) > fullest.total() / 10;
        let now = if is_teardown { fullest } else { last };
        let is_well_below_peak = |it: &Reading| peak.total() - it.total() > peak.total() / 10;
        let at_peak =
            if is_well_below_peak(&now) { Some(peak) } else { is_teardown.then_some(now) };
        // The first half includes warming up.
        let middle = readings.iter().rfind(|it| span(it) <= span(&now) / 2);
        let middle = middle.filter(|_| span(&now) >= SHORTEST_TREND_NS);
        let start = if is_attached { first } else { Reading::default() };

        let grown = |earlier: &Reading| now.total().saturating_sub(earlier.total());
        let least = LEAST_GROWTH.max(now.total() / 50);
        let recent = middle.filter(|it| grown(it) >= least);
        let has_grown = grown(&start) >= if is_attached { least } else { START_UP_BYTES };
        let mostly = |earlier: &Reading| {
            let (part, gain) = now.largest_gain(earlier);
            format!(
                "mostly in {} (+{}). {}",
                part.title(),
                Bytes(gain),
                part.advice(process, is_attached)
            )
        };
        let lately = |earlier: &Reading| {
            let time = units::duration(now.time_ns.saturating_sub(earlier.time_ns) as f64 / 1e9);
            if is_teardown {
                format!("in the {time} before it cleaned up")
            } else {
                format!("in the last {time}")
            }
        };
        let overall = || format!("grew by {}, {}", Bytes(grown(&start)), mostly(&start));
        let (sentence, base) = match (recent, middle) {
            (Some(it), _) => {
                (format!("It grew by {} {}, {}", Bytes(grown(it)), lately(it), mostly(it)), recent)
            }
            _ if peak.total() / 2 > now.total().max(START_UP_BYTES) => {
                let (part, bytes) = peak.largest_gain(&Reading::default());
                let (part, bytes) = (part.title(), Bytes(bytes));
                (format!("It has fallen from its peak, which was mostly {part} ({bytes})."), None)
            }
            (_, Some(it)) if has_grown => {
                (format!("It did not grow {}. Before that it {}", lately(it), overall()), None)
            }
            (_, Some(it)) => (format!("It did not grow {}.", lately(it)), None),
            (_, None) if has_grown => (format!("It {}", overall()), Some(&start)),
            (_, None) => ("The run was too short to show growth.".to_owned(), None),
        };
        let growing = base.map(|earlier| now.largest_gain(earlier).0);
        Some(Self { last, peak, at_peak, growing, growth: base.map_or(0, grown), sentence })
    }

    /// Of those that are running, the one that is growing fastest. Otherwise the largest.
    pub fn foremost(profile: &Profile) -> Option<(&Process, Self)> {
        let processes = profile.processes.iter();
        let trends = processes.filter_map(|it| Some((it, Self::of(it, profile.attached)?)));
        trends.max_by_key(|(process, trend)| {
            ((process.ending == Ending::Running).then_some(trend.growth), trend.peak.total())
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
    fn what_is_freed_at_exit_hides_no_growth() {
        let sizes: Vec<_> = (1..10).map(|second| (second * 10, 0)).chain([(0, 5)]).collect();
        let Trend { growing, sentence, .. } = trend(&sizes, false);
        assert_eq!(growing, Some(Part::Live));
        assert!(
            sentence.starts_with("It grew by 40 MiB in the 4.00 s before it cleaned up"),
            "{sentence}"
        );
    }

    #[test]
    fn memory_that_stays_resident_through_an_exit_is_no_fragmentation() {
        let Trend { growing, at_peak, .. } =
            trend(&[(0, 0), (100, 0), (100, 0), (100, 0), (1, 101)], false);
        assert_eq!((growing, at_peak.map(|it| it.live_bytes >> 20)), (None, Some(100)));
    }

    #[test]
    fn a_steady_or_shrinking_process_is_not_called_growing() {
        for (sizes, is_attached, expected) in [
            (
                &[(0, 0), (500, 0), (501, 2)][..],
                false,
                "It did not grow in the last 1.00 s. Before",
            ),
            (&[(500, 0), (500, 0), (490, 10)], true, "It did not grow in the last 1.00 s."),
            (&[(0, 0), (500, 0), (1, 9), (1, 9)], false, "It has fallen from its peak"),
        ] {
            let Trend { growing, sentence, .. } = trend(sizes, is_attached);
            assert!(growing.is_none() && sentence.starts_with(expected), "{sentence}");
        }
    }
}
