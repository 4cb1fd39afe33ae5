//! Heaps that grow by mappings of one size, each filled before the next is made.
//!
//! A chunk comes on huge pages if those of its size before it were dense, and stays in the budget
//! until it has been measured in its turn.

use core::ops::Range;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicUsize};

use super::budget::{self, SAMPLES};
use super::residency::Probe;
use super::spare::Spare;
use super::{Change, covers, overlap};
use crate::shim::memory::ledger::RANGE_BYTES;

/// The sizes are the powers of two from this to 4 MiB.
const LEAST_BYTES: usize = 256 << 10;
const DENSE_PARTS: usize = SAMPLES * 3 / 4;
/// After this many sparse chunks in a row, only one in so many is measured.
const MISSES_BETWEEN_SAMPLES: usize = 16;

pub struct Class {
    size: usize,
    /// The latest chunk, until it is measured.
    latest: AtomicUsize,
    /// In dense chunks since the last sparse one.
    dense_bytes: AtomicUsize,
    misses: AtomicUsize,
    /// The program advises such chunks itself.
    is_programs: AtomicBool,
    spare: Spare,
}

static CLASSES: [Class; 5] =
    [Class::new(0), Class::new(1), Class::new(2), Class::new(3), Class::new(4)];

/// Each is a packed [`Unproven`], or zero.
static UNPROVEN: [AtomicUsize; 64] = [const { AtomicUsize::new(0) }; _];
/// Where the search for chunks to measure again goes on.
static RECHECKED: AtomicUsize = AtomicUsize::new(0);

/// A chunk on huge pages, and how many of its [`SAMPLES`] parts are in the budget.
#[derive(Clone, Copy)]
struct Unproven {
    start: usize,
    size: usize,
    parts: usize,
}

impl Unproven {
    fn pack(self) -> usize {
        if self.parts == 0 { 0 } else { self.start | (self.size / LEAST_BYTES) << 8 | self.parts }
    }

    fn unpack(word: usize) -> Self {
        let size = (word >> 8 & 0xff) * LEAST_BYTES;
        Self { start: word & !(LEAST_BYTES - 1), size, parts: word & 0xff }
    }

    fn span(self) -> Range<usize> {
        self.start..self.start + self.size
    }

    fn entries() -> impl Iterator<Item = (&'static AtomicUsize, Self)> {
        let all = UNPROVEN.iter().map(|entry| (entry, Self::unpack(entry.load(Relaxed))));
        all.filter(|(_, chunk)| chunk.parts > 0)
    }

    fn reduce(self, entry: &AtomicUsize, parts: usize) {
        let less = Self { parts, ..self }.pack();
        if parts < self.parts && entry.compare_exchange(self.pack(), less, Relaxed, Relaxed).is_ok()
        {
            budget::give_back((self.parts - parts) * (self.size / SAMPLES));
        }
    }
}

impl Class {
    const fn new(doublings: u32) -> Self {
        Self {
            size: LEAST_BYTES << doublings,
            latest: AtomicUsize::new(0),
            dense_bytes: AtomicUsize::new(0),
            misses: AtomicUsize::new(0),
            is_programs: AtomicBool::new(false),
            spare: Spare::new(),
        }
    }

    pub fn of(size: usize) -> Option<&'static Self> {
        CLASSES.iter().find(|class| class.size == size && !class.is_programs.load(Relaxed))
    }

    /// A chunk on huge pages, if one is deserved and can be had.
    pub fn map(&self, is_allowed: impl Fn() -> bool) -> Option<usize> {
        let latest = self.latest.swap(0, Relaxed);
        if latest == 0 || !is_allowed() {
            return None;
        }
        self.measure(latest);
        if self.dense_bytes.load(Relaxed) < RANGE_BYTES {
            return None;
        }
        let attempt = || {
            UNPROVEN.iter().find(|entry| entry.load(Relaxed) == 0)?;
            self.spare.take(self.size).or_else(|| self.spare.refill(self.size))
        };
        let start = attempt().or_else(|| {
            measure_again();
            attempt()
        })?;
        // If other threads have taken the last entries, the chunk stays in the budget for good.
        let word = Unproven { start, size: self.size, parts: SAMPLES }.pack();
        let _ = UNPROVEN.iter().any(|it| it.compare_exchange(0, word, Relaxed, Relaxed).is_ok());
        Some(start)
    }

    pub fn note_latest(&self, start: usize) {
        self.latest.store(start, Relaxed);
    }

    fn measure(&self, start: usize) {
        let misses = self.misses.fetch_add(1, Relaxed);
        if misses > MISSES_BETWEEN_SAMPLES && !misses.is_multiple_of(MISSES_BETWEEN_SAMPLES) {
            return;
        }
        let touched = touched_parts(start..start + self.size);
        if let Some((entry, chunk)) = Unproven::entries().find(|(_, chunk)| chunk.start == start) {
            chunk.reduce(entry, budget::unproven_parts(touched));
        }
        if touched >= DENSE_PARTS {
            self.misses.store(0, Relaxed);
            self.dense_bytes.fetch_add(self.size, Relaxed);
        } else {
            self.dense_bytes.store(0, Relaxed);
        }
    }
}

fn touched_parts(chunk: Range<usize>) -> usize {
    budget::touched_parts(&Probe::for_caller(), chunk)
}

/// Some chunks were measured before the program had filled them.
fn measure_again() {
    let first = RECHECKED.fetch_add(4, Relaxed) % Unproven::entries().count().max(1);
    for (entry, chunk) in Unproven::entries().skip(first).take(4) {
        chunk.reduce(entry, budget::unproven_parts(touched_parts(chunk.span())));
    }
}

pub fn before(change: Change, span: &Range<usize>) {
    for class in &CLASSES {
        let latest = class.latest.load(Relaxed);
        if latest == 0 || !overlap(span, &(latest..latest + class.size)) {
            continue;
        }
        if change == Change::Advise {
            class.is_programs.store(true, Relaxed);
            class.spare.release(class.size);
        } else if change == Change::Unmap {
            // A buffer that goes before the next one comes is no heap.
            class.latest.store(0, Relaxed);
            class.dense_bytes.store(0, Relaxed);
        } else if change == Change::Remap {
            class.latest.store(0, Relaxed);
        }
    }
    for (entry, chunk) in Unproven::entries().filter(|(_, chunk)| overlap(span, &chunk.span())) {
        if change == Change::Remap {
            // It may go where it cannot be measured, so what is unproven now stays so for good.
            let touched = if super::may_sample() { touched_parts(chunk.span()) } else { 0 };
            let parts = chunk.parts.min(budget::unproven_parts(touched));
            if entry.compare_exchange(chunk.pack(), 0, Relaxed, Relaxed).is_ok() {
                budget::give_back((chunk.parts - parts) * (chunk.size / SAMPLES));
            }
        } else if change.frees_pages() && covers(span, &chunk.span()) {
            chunk.reduce(entry, 0);
        }
    }
}

pub fn release_spares() {
    CLASSES.iter().for_each(|class| class.spare.release(class.size));
}
