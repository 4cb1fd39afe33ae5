//! Going through mimalloc's pages, a range at a time, to measure how full they are and to make holes.

use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

use super::accounts::ACCOUNTS;
use super::ledger::{Effort, RANGE_BYTES};
use super::lock::Wait;
use super::notes::{self, SliceRange};
use super::window::{self, SLICES};
use super::{holes, pools};
use crate::shim::mimalloc::free_lists::ExclusivePage;
use crate::shim::mimalloc::layout::SLICE_BYTES;
use crate::shim::mimalloc::page::Page;
use crate::shim::os::sys;
use crate::shim::session::record;

/// A range's count of calm periods, until the process changes what it inherited there. Holes would
/// free nothing that the parent still has, and making them would copy pages.
const INHERITED: u8 = u8::MAX;

/// Bytes in the pages of one range.
#[derive(Clone, Copy, Default)]
pub struct Occupancy {
    pub live: usize,
    between_blocks: usize,
    in_holes: usize,
    unbegun: usize,
}

impl Occupancy {
    /// Resident, as far as is known.
    pub fn free(self) -> usize {
        self.between_blocks.saturating_sub(self.unbegun)
    }
}

/// Which pages get holes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Search {
    /// Those with so few live blocks that some kernel pages are likely to have none.
    Likely,
    /// Those that are half empty. Survivors often lie together.
    Possible,
    /// All that have changed, however little they give.
    Thorough,
}

impl Search {
    /// Each search waits for a quarter of the blocks to go, so a page has few of them as it empties.
    fn wants(self, page: Page) -> bool {
        let (live, count) = (page.blocks_in_use(), page.blocks_touched());
        let earlier = usize::from(notes::of_page(page).live_when_searched.load(Relaxed));
        let has_thinned = earlier < live || 4 * live <= 3 * earlier;
        let is_loose = 2 * live * page.block_size() <= SLICE_BYTES;
        match self {
            _ if live >= count => false,
            Self::Thorough => live != earlier,
            Self::Possible => is_loose && has_thinned,
            Self::Likely => is_loose && has_thinned && live <= 48,
        }
    }
}

/// Brings the accounts up to date with a range.
pub fn measure(range: SliceRange, effort: &mut Effort) -> Occupancy {
    let mut found = Occupancy::default();
    for page in range.pages() {
        let size = page.block_size();
        // Nobody knows how many other threads have freed, until the page leaves its owner.
        let blocks = if page.has_uncollected_frees() { 0 } else { page.blocks_in_use() };
        let live = blocks.saturating_mul(size).min(SLICE_BYTES);
        let in_holes = notes::of_page(page).holes().bytes().min(SLICE_BYTES - live);
        found.live += live;
        found.in_holes += in_holes;
        found.between_blocks += SLICE_BYTES - live - in_holes;
        if notes::of_page(page).was_absent.load(Relaxed) {
            let listed = page.blocks_touched().saturating_mul(size).min(SLICE_BYTES);
            found.unbegun += (SLICE_BYTES - listed) & !(sys::page_size() - 1);
        }
    }
    let note = range.note();
    let parts = [
        (&ACCOUNTS.between_blocks, &note.between_blocks, found.between_blocks >> 10),
        (&ACCOUNTS.in_holes, &note.in_holes, found.in_holes >> 10),
        (&ACCOUNTS.unbegun, &note.unbegun, found.unbegun >> 10),
        (&ACCOUNTS.unswept, &note.unswept, 0),
    ];
    for (total, part, kib) in parts.into_iter().filter(|it| it.1.load(Relaxed) as usize != it.2) {
        total.add(kib.wrapping_sub(part.swap(kib as u16, Relaxed) as usize) << 10);
    }
    effort.spend(1);
    found
}

/// Keeps the accounts close enough to judge `fresh` bytes of growth by. Any thread may do so at any time.
pub fn measure_for_growth(fresh: usize) {
    const BYTES_FOR_EACH: usize = 16;
    static CURSOR: AtomicUsize = AtomicUsize::new(0);
    let ranges = window::extent(SLICES).len() / RANGE_BYTES;
    // A smaller heap cannot use up the slack, but one that has shrunk still has its old figures.
    let old = ACCOUNTS.between_blocks.get() + ACCOUNTS.in_holes.get() + ACCOUNTS.unswept.get();
    if ACCOUNTS.in_slices.get().max(old) <= 8 * RANGE_BYTES {
        return;
    }
    let count = (fresh * BYTES_FOR_EACH / RANGE_BYTES).min(32).min(ranges);
    let first = CURSOR.fetch_add(count, Relaxed);
    for range in
        (first..first + count).filter_map(|it| SliceRange::numbered(it.checked_rem(ranges)?))
    {
        measure(range, &mut Effort(0));
    }
}

/// Makes holes in a range. Returns the bytes discarded, and whether it has finished.
pub fn punch(range: SliceRange, search: Search, effort: &mut Effort) -> (usize, bool) {
    let least = if search == Search::Thorough { 0 } else { SLICE_BYTES / 8 };
    let (mut unlisted, mut is_finished) = ([const { None }; RANGE_BYTES / SLICE_BYTES], true);
    for (slot, page) in unlisted.iter_mut().zip(range.pages().filter(|&page| search.wants(page))) {
        if effort.is_spent() {
            is_finished = false;
            break;
        }
        *slot = ExclusivePage::claim_listed(page).and_then(|it| holes::unlist(it, least, effort));
    }
    let discarded = holes::discard(unlisted.iter().flatten());
    drop(unlisted);
    if discarded > 0 {
        record::returned(discarded);
        measure(range, effort);
    }
    (discarded, is_finished)
}

/// Call this for each range once in a period. Returns for how many it has stood still, if it is
/// empty enough to be worth holes.
pub fn age(range: SliceRange, is_inherited: bool, effort: &mut Effort) -> Option<u8> {
    let (found, note) = (measure(range, effort), range.note());
    let (before, calm) =
        (usize::from(note.live.load(Relaxed)) << 10, note.calm_periods.load(Relaxed));
    let has_changed = found.live.abs_diff(before) > RANGE_BYTES / 32;
    let calm = match calm {
        _ if is_inherited => INHERITED,
        _ if has_changed => 0,
        INHERITED => INHERITED,
        _ => (calm + 1).min(INHERITED - 1),
    };
    if found.live + before > 0 {
        note.calm_periods.store(calm, Relaxed);
    }
    if has_changed {
        note.live.store((found.live >> 10) as u16, Relaxed);
        if found.live >= RANGE_BYTES / 8 * 7 && found.in_holes == 0 && !is_inherited {
            pools::tend(SLICES, Wait::Never, |spans, kernel| {
                spans.ledger.mend(range.start(), kernel)
            });
        }
    }
    let is_empty_enough = found.free() >= found.live.max(RANGE_BYTES / 16);
    (is_empty_enough && calm != INHERITED).then_some(calm)
}

/// The free bytes in a range's pages that have yet to be searched.
pub fn unsearched(range: SliceRange) -> usize {
    let is_wanted = |&page: &Page| Search::Possible.wants(page) || page.has_uncollected_frees();
    range.pages().filter(is_wanted).count() * SLICE_BYTES / 2
}
