//! This boost's part of the budget for huge pages that have not proved dense.

use core::ops::Range;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicIsize, AtomicUsize};

use super::residency::Probe;
use crate::shim::memory::accounts::{self, ACCOUNTS};
use crate::shim::memory::density;
use crate::shim::memory::ledger::{self, MIB};

/// Beside what proven ranges earn. The rest of the budget stays with `malloc`.
const MOST_BYTES: usize = 32 * MIB;
pub const SAMPLES: usize = 16;

static TAKEN: AtomicUsize = AtomicUsize::new(0);
static OWN_PROVEN: AtomicIsize = AtomicIsize::new(0);

pub fn take(bytes: usize) -> bool {
    let most = MOST_BYTES + OWN_PROVEN.load(Relaxed).max(0) as usize / 8;
    let more = |taken: usize| Some(taken + bytes).filter(|&total| total <= most);
    let is_granted = accounts::budget().allowance() + accounts::budget().credit() >= bytes
        && TAKEN.fetch_update(Relaxed, Relaxed, more).is_ok();
    if is_granted {
        ACCOUNTS.risk.add(bytes);
    }
    is_granted
}

pub fn give_back(bytes: usize) {
    TAKEN.fetch_sub(bytes, Relaxed);
    ACCOUNTS.risk.subtract(bytes);
}

/// Only memory that stays in a table may count as proven, so that its going is noticed.
pub fn change_proven(bytes: isize) {
    OWN_PROVEN.fetch_add(bytes, Relaxed);
    ACCOUNTS.backed.add(bytes as usize);
}

/// How many of [`SAMPLES`] equal parts of `span` the program has written to.
pub fn touched_parts(probe: &Probe, span: Range<usize>) -> usize {
    samples(probe, span, SAMPLES).filter(|&is_touched| is_touched).count()
}

/// Whether one page in each of `count` equal parts of `span` has been written to.
pub fn samples(probe: &Probe, span: Range<usize>, count: usize) -> impl Iterator<Item = bool> {
    let is_written = |page| density::is_written(ledger::Probe { page, is_marked: false });
    // To read any other page is a fault, which under `userfaultfd` waits for the program.
    density::sampled_pages(span, count)
        .0
        .map(move |page| probe.is_resident(page) && is_written(page))
}

/// The untouched parts that the touched ones do not make up for, at one for every eight.
pub fn unproven_parts(touched: usize) -> usize {
    SAMPLES.saturating_sub(touched + touched / 8)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_leaves_the_budget_wastes_less_than_the_promise_allows() {
        for touched in 0..=SAMPLES {
            let unaccounted = SAMPLES - touched - unproven_parts(touched);
            let earned = if unproven_parts(touched) == 0 { SAMPLES / 8 } else { 0 };
            assert!(4 * (unaccounted + earned) <= touched, "{touched}");
        }
        assert_eq!([0, 14, 15].map(unproven_parts), [16, 1, 0]);
    }
}
