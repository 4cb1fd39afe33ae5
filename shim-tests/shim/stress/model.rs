//! What each call of a script must return, and what the counters must then say.

use serde_json::Value;

use super::script::{Call, Effect, IMPOSSIBLE, SLOTS, Step, THREADS};
use crate::support::WINDOW;

const SIZE_CLASSES: usize = 24;
/// How far each thread may put the peak out.
const PEAK_ERROR: u64 = 64 << 10;

/// One line of the program's output.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Returned {
    address: u64,
    usable: u64,
    error: u64,
}

impl Returned {
    const NOTHING: Self = Self { address: 0, usable: 0, error: 0 };

    pub fn parse(line: &str) -> Self {
        let numbers: Vec<_> = line.split(' ').map(|word| word.parse().unwrap()).collect();
        Self { address: numbers[0], usable: numbers[1], error: numbers[2] }
    }

    pub fn is_from_mimalloc(&self) -> bool {
        WINDOW.contains(&self.address)
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Counters {
    allocations: u64,
    reallocations: u64,
    frees: u64,
    bytes_requested: u64,
    live_bytes: u64,
    size_classes: [u64; SIZE_CLASSES],
}

impl Counters {
    pub fn read(total: &Value) -> Self {
        let number = |key| total[key].as_u64().unwrap();
        let mut size_classes = [0; SIZE_CLASSES];
        for class in total["size_classes"].as_array().unwrap() {
            let limit = class["up_to"].as_u64().unwrap_or(u64::MAX);
            size_classes[size_class(limit)] = class["count"].as_u64().unwrap();
        }
        Self {
            allocations: number("allocations"),
            reallocations: number("reallocations"),
            frees: number("frees"),
            bytes_requested: number("bytes_requested"),
            live_bytes: number("live_bytes"),
            size_classes,
        }
    }
}

fn size_class(bytes: u64) -> usize {
    (0..SIZE_CLASSES).find(|class| bytes <= 16 << class).unwrap_or(SIZE_CLASSES - 1)
}

pub struct Model {
    pub counters: Counters,
    slots: [Returned; SLOTS],
    /// The threads may interleave in any way, so the peak is known only between bounds.
    lowest_peak: u64,
    highest_peak: u64,
}

impl Model {
    /// `start` holds what the program counts when its script is empty.
    pub fn after(start: Counters, calls: &[(Step, Returned)]) -> Self {
        let live = start.live_bytes;
        let slots = [Returned::NOTHING; SLOTS];
        let mut model = Self { counters: start, slots, lowest_peak: live, highest_peak: live };
        for phase in calls.chunk_by(|(a, _), (b, _)| a.phase == b.phase) {
            model.play_phase(phase);
            model.check_no_overlap();
        }
        model
    }

    pub fn check_peak(&self, peak: u64) {
        let error = THREADS as u64 * PEAK_ERROR;
        let allowed = self.lowest_peak.saturating_sub(error)..=self.highest_peak + error;
        assert!(allowed.contains(&peak), "a peak of {peak} is outside {allowed:?}");
    }

    fn play_phase(&mut self, phase: &[(Step, Returned)]) {
        let mut highest = self.counters.live_bytes;
        for thread in 0..THREADS {
            let before = self.counters.live_bytes;
            let mut most = before;
            for (step, returned) in phase.iter().filter(|(step, _)| step.thread == thread) {
                self.play(step, *returned);
                most = most.max(self.counters.live_bytes);
            }
            highest += most - before;
        }
        self.highest_peak = self.highest_peak.max(highest);
        self.lowest_peak = self.lowest_peak.max(self.counters.live_bytes);
    }

    fn play(&mut self, step: &Step, returned: Returned) {
        let (call, old) = (step.call, self.slots[step.slot]);
        let occupied = old != Returned::NOTHING;
        let expect = |wanted| assert_eq!(returned, wanted, "{step:?}");
        match call.effect {
            Effect::Nothing => return,
            Effect::Allocates | Effect::Resizes if call.bytes() >= IMPOSSIBLE => {
                return expect(Returned { error: libc::ENOMEM as u64, ..Returned::NOTHING });
            }
            Effect::Frees => {
                expect(Returned::NOTHING);
                self.counters.frees += u64::from(occupied);
            }
            Effect::Resizes if occupied && call.bytes() == 0 => {
                expect(Returned::NOTHING);
                self.counters.frees += 1;
            }
            Effect::Allocates | Effect::Resizes => {
                assert!(satisfies(returned, &call), "{step:?} gave {returned:?}");
                self.count_request(&call, occupied);
            }
        }
        self.counters.live_bytes = self.counters.live_bytes + returned.usable - old.usable;
        self.slots[step.slot] = returned;
    }

    fn count_request(&mut self, call: &Call, resized: bool) {
        let bytes = requested(call);
        self.counters.bytes_requested += bytes;
        if resized {
            self.counters.reallocations += 1;
        } else {
            self.counters.allocations += 1;
            self.counters.size_classes[size_class(bytes)] += 1;
        }
    }

    fn check_no_overlap(&self) {
        let mut blocks: Vec<_> = self.slots.iter().filter(|block| block.address != 0).collect();
        blocks.sort_by_key(|block| block.address);
        for pair in blocks.windows(2) {
            assert!(pair[0].address + pair[0].usable.max(1) <= pair[1].address, "{pair:?} overlap");
        }
    }
}

/// `pvalloc` asks for whole pages.
fn requested(call: &Call) -> u64 {
    let whole_pages = call.name.ends_with("pvalloc");
    call.bytes().next_multiple_of(if whole_pages { call.alignment } else { 1 })
}

fn satisfies(block: Returned, call: &Call) -> bool {
    let aligned = block.address != 0 && block.address.is_multiple_of(call.alignment.max(16));
    aligned && block.usable >= requested(call) && block.error == 0
}
