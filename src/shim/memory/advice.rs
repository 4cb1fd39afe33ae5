//! Keeping the kernel's advice for each range in step with what the range holds.

use core::ops::Range;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

use super::accounts::{PROVEN, UNPROVEN};
use super::mode::is_automatic;
use super::ranges::{
    self, EMPTY, HUGE, POOL, PREFAULTED, RANGE_BYTES, RANGE_SLICES, SPLIT, State, UNDUMPED,
};
use super::{transparent, window};
use crate::shim::mimalloc;
use crate::shim::mimalloc::arenas::BitmapWord;
use crate::shim::mimalloc::layout::SLICE_BYTES;
use crate::shim::os::sandbox;
use crate::shim::os::sys::{self, Advice};

/// Each change of advice between neighbours splits a mapping, and a process may have 65,530.
const MOST_SPLITS: usize = 8192;
const CHANGES_BETWEEN_COUNTS: usize = 1024;

static CHANGES: AtomicUsize = AtomicUsize::new(0);

/// Calls `apply` on each run of ranges that `pick` accepts.
fn for_runs(
    span: Range<usize>,
    mut pick: impl FnMut(&State) -> bool,
    mut apply: impl FnMut(Range<usize>),
) {
    let mut run = 0..0;
    for (start, _) in ranges::overlapping(span).filter(|(_, state)| pick(state)) {
        if run.end != start {
            if !run.is_empty() {
                apply(run);
            }
            run = start..start;
        }
        run.end += RANGE_BYTES;
    }
    if !run.is_empty() {
        apply(run);
    }
}

/// Sets or clears a flag, and gives the advice that goes with that. No filter may be in force.
fn switch(span: Range<usize>, flag: u8, on: bool, advice: Advice) {
    let changes = |state: &State| {
        state.flags() & POOL == 0
            && (state.flags() & flag != 0) != on
            && (if on { !state.set(flag) } else { state.clear(flag) }) & flag != 0
    };
    for_runs(span, changes, |run| {
        CHANGES.fetch_add(1, Relaxed);
        let _ = sys::advise(run, advice);
    });
}

/// Records how many of a huge range's slices have been found touched, and how many not.
pub fn set_proof(state: &State, proven: usize, unproven: usize) {
    for (total, part, slices) in
        [(&PROVEN, &state.proven, proven), (&UNPROVEN, &state.unproven, unproven)]
    {
        let change = slices as isize - isize::from(part.swap(slices as u8, Relaxed));
        if change != 0 {
            total.change(change * SLICE_BYTES as isize);
        }
    }
}

/// Advises ranges for huge pages, which stay unproven until they are measured.
pub fn make_huge(span: Range<usize>) {
    let is_new = |state: &State| state.flags() & POOL == 0 && state.set(HUGE) & HUGE == 0;
    for_runs(span, is_new, |run| {
        CHANGES.fetch_add(1, Relaxed);
        let is_taken = transparent::make_huge(run.clone());
        for (_, state) in ranges::overlapping(run) {
            if is_taken { set_proof(state, 0, RANGE_SLICES) } else { _ = state.clear(HUGE) }
        }
    });
}

pub fn include_in_cores(span: Range<usize>) {
    sandbox::unless_filtered(|| switch(span, UNDUMPED, false, Advice::DoDump));
}

/// The caller has every slice of these ranges to itself, and none of them is resident.
pub fn mark_empty(span: Range<usize>) {
    sandbox::unless_filtered(|| {
        if is_automatic() {
            // Even where we gave none, since the program may have advised a block of its own.
            ranges::overlapping(span.clone()).for_each(|(_, state)| _ = state.clear(HUGE));
            let _ = sys::advise(span.clone(), Advice::NotHuge);
        }
        switch(span.clone(), UNDUMPED, true, Advice::DontDump);
    });
    for (_, state) in ranges::overlapping(span) {
        set_proof(state, 0, 0);
        state.clear(SPLIT | PREFAULTED);
        state.set(EMPTY);
    }
}

/// Call this before discarding `part` of a range that stays in use. khugepaged would otherwise
/// fill it again, and the kernel would keep the whole huge page until memory ran short.
pub fn split(part: Range<usize>) {
    for (start, state) in ranges::overlapping(part.clone()) {
        if state.flags() & (SPLIT | HUGE) != SPLIT && state.set(SPLIT) & HUGE != 0 {
            set_proof(state, 0, 0);
            if let Some(word) = mimalloc::started().and_then(|it| BitmapWord::at(it, start)) {
                word.mark_resident((u32::MAX as usize) << (start / SLICE_BYTES % 64));
            }
            sandbox::unless_filtered(|| {
                switch(start..start + RANGE_BYTES, HUGE, false, Advice::NotHuge);
                let page = part.start.max(start);
                sys::advise(page..page + sys::page_size(), Advice::Cold)
            });
        }
    }
}

/// Gives all ranges the same advice. Huge pages that exist stay.
fn reset() {
    let span = window::span();
    switch(span.clone(), UNDUMPED, false, Advice::DoDump);
    if is_automatic() {
        // Their free slices are resident, so the flag stays.
        for_runs(
            span,
            |state| state.flags() & HUGE != 0,
            |run| _ = sys::advise(run, Advice::NotHuge),
        );
    }
}

/// Under a seccomp filter, advice that stopped being right could not be changed.
pub fn before_filter() {
    reset();
}

/// Keeps the count of mappings bounded.
pub fn limit_splits() {
    if CHANGES.load(Relaxed) < CHANGES_BETWEEN_COUNTS {
        return;
    }
    CHANGES.store(0, Relaxed);
    let mut previous = 0;
    let advice = ranges::all().map(|(_, state)| state.flags() & (HUGE | UNDUMPED));
    if advice.filter(|&flags| core::mem::replace(&mut previous, flags) != flags).count()
        > MOST_SPLITS
    {
        sandbox::unless_filtered(|| {
            reset();
            if is_automatic() {
                ranges::all().for_each(|(_, state)| {
                    state.clear(HUGE);
                    set_proof(state, 0, 0);
                });
            }
        });
    }
}
