//! This boost's part of the budget for huge pages that have not proved dense.

use core::ops::Range;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicIsize, AtomicUsize};

use crate::shim::memory::accounts::{PROVEN, UNPROVEN};
use crate::shim::memory::policy::MIB;
use crate::shim::memory::{density, growth};

/// Beside what proven ranges earn. The rest of the budget stays with `malloc`.
const MOST_BYTES: usize = 32 * MIB;
pub const SAMPLES: usize = 16;

static TAKEN: AtomicUsize = AtomicUsize::new(0);
static OWN_PROVEN: AtomicIsize = AtomicIsize::new(0);

pub fn take(bytes: usize) -> bool {
    let most = MOST_BYTES + OWN_PROVEN.load(Relaxed).max(0) as usize / 8;
    let more = |taken: usize| Some(taken + bytes).filter(|&total| total <= most);
    let is_granted =
        growth::budget().allowance() >= bytes && TAKEN.fetch_update(Relaxed, Relaxed, more).is_ok();
    if is_granted {
        UNPROVEN.change(bytes as isize);
    }
    is_granted
}

pub fn give_back(bytes: usize) {
    TAKEN.fetch_sub(bytes, Relaxed);
    UNPROVEN.change(-(bytes as isize));
}

/// Only memory that stays in a table may count as proven, so that its going is noticed.
pub fn change_proven(bytes: isize) {
    OWN_PROVEN.fetch_add(bytes, Relaxed);
    PROVEN.change(bytes);
}

/// How many of [`SAMPLES`] equal parts of `span` the program has written to.
pub fn touched_parts(span: Range<usize>) -> usize {
    let found = density::of_span(span, SAMPLES);
    (found.touched * SAMPLES).checked_div(found.sampled).unwrap_or(0)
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
