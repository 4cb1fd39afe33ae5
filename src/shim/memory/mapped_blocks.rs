//! Huge pages for blocks to which glibc gives a mapping of their own.
//!
//! As in the arenas, a block is advised if the one before it was dense, and counts as unproven until
//! it has been measured. Races between threads can only spoil a guess.

use core::ops::Range;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicU8, AtomicUsize};

use super::accounts::{self, ACCOUNTS, budget};
use super::density::{self, Evidence, Sample};
use super::discard::discard;
use super::kept_block::{self, Kept};
use super::ledger::{Density, RANGE_BYTES};
use super::observer;
use super::transparent::{self, mode};
use crate::protocol::settings::HugePages;
use crate::shim::loader::glibc;
use crate::shim::os::{sandbox, sys};

/// What a block is aligned and rounded to when it is expected to be dense.
pub const ALIGNMENT: usize = RANGE_BYTES;

const SAMPLES: usize = 32;

/// A block that keeps growing is measured again after this much.
const GROWTH_BETWEEN_SAMPLES: usize = 8 << 20;

/// How a block came to be.
#[derive(Clone, Copy)]
pub enum Origin {
    Uninitialised,
    /// It must stay as the kernel gave it.
    Untouched,
    /// It begins with these contents, or is about to.
    Resized {
        contents: *mut u8,
        length: usize,
    },
}

impl Origin {
    fn may_be_written(self) -> bool {
        matches!(self, Self::Uninitialised) && !density::has_own_paging()
    }
}

struct Entry {
    /// Zero if the entry is vacant.
    block: AtomicUsize,
    /// The end of what the program asked for. While this is zero the entry is vacant, or held by one
    /// thread, and others neither measure nor evict it.
    end: AtomicUsize,
    mapping_end: AtomicUsize,
    /// Its length when its advice was chosen, and how much was advised.
    length: AtomicUsize,
    advised: AtomicUsize,
    /// Its samples have markers up to the first address, and lie on small pages between the others.
    marked_end: AtomicUsize,
    small_start: AtomicUsize,
    small_end: AtomicUsize,
    /// Its parts of the accounts' backed bytes, and of their risk.
    proven: AtomicUsize,
    unproven: AtomicUsize,
    /// What an earlier block left in it, which the samples can no longer tell from its own contents.
    stale: AtomicUsize,
    is_measured: AtomicBool,
    /// Whether all of its mapping has the same advice.
    is_uniform: AtomicBool,
    /// It was allocated after a dense one was freed.
    is_in_loop: AtomicBool,
}

struct Blocks {
    entries: [Entry; 32],
    /// The [`Density`] of the latest to be measured.
    density: AtomicU8,
    /// In dense blocks that have been freed since one was last allocated.
    freed_in_a_row: AtomicUsize,
}

// SAFETY: zeros are valid atomics.
static BLOCKS: Blocks = unsafe { core::mem::zeroed() };

fn latest_density() -> Density {
    Density(BLOCKS.density.load(Relaxed))
}

impl Entry {
    fn set_proof(&self, proven: usize, unproven: usize) {
        ACCOUNTS.backed.add(proven.wrapping_sub(self.proven.swap(proven, Relaxed)));
        ACCOUNTS.risk.add(unproven.wrapping_sub(self.unproven.swap(unproven, Relaxed)));
    }

    /// Advising and marking take milliseconds, in which other threads would spend the same allowance.
    fn claim(&self, proven: usize, advised: usize) {
        self.set_proof(proven, advised.saturating_sub(proven));
    }

    fn is_ready(&self) -> bool {
        self.end.load(Relaxed) != 0
    }

    /// Holds the entry if it is ready and still that block's, and returns its end.
    fn hold(&self, block: usize) -> Option<usize> {
        let end = self.end.load(Acquire);
        (end != 0 && self.block.load(Relaxed) == block).then_some(())?;
        // No other block can come to have the same end while that one is live.
        self.end.compare_exchange(end, 0, Acquire, Relaxed).ok()
    }

    /// The caller holds it.
    fn vacate(&self) {
        self.set_proof(0, 0);
        self.block.store(0, Release);
    }

    /// Returns whether it is dense.
    #[inline(never)]
    fn measure(&self) -> bool {
        let (end, start) = (self.end.load(Acquire), self.block.load(Relaxed));
        let span = start..end;
        if start == 0 || end == 0 || !transparent::can_advise() {
            return false;
        }
        self.is_measured.store(true, Relaxed);
        let (advised, on_small_pages) = (self.advised.load(Relaxed), |_| Evidence::Residency);
        // In a loop over barely used blocks, all the samples would take longer than the loop.
        let is_still_bare = || density::of_span(span.clone(), 2, on_small_pages).touched == 0;
        if advised == 0 && latest_density().is_bare() && is_still_bare() {
            return false;
        }
        let small = self.small_start.load(Relaxed)..self.small_end.load(Relaxed);
        let in_small = density::of_span(small.clone(), SAMPLES / 4, on_small_pages).density();
        let is_staked = span.contains(&small.end);
        // A block that is filled between its staked ends is filled there too, if only with zeros.
        let has_won_stake = is_staked && in_small.is_dense();
        let evidence = |page| match page {
            _ if page < self.marked_end.load(Relaxed) => Evidence::Markers,
            _ if has_won_stake || small.contains(&page) => Evidence::Residency,
            _ => Evidence::Contents,
        };
        let mut found = density::of_span(span.clone(), SAMPLES, evidence);
        found.touched = found.touched.saturating_sub(self.stale.load(Relaxed));
        // Zeros on unmarked huge pages prove nothing, but the rest may still show what to expect.
        let density = Density(found.density().0.max(in_small.0));
        BLOCKS.density.store(density.0, Relaxed);
        let untouched_in = |end| density::of_span(end, SAMPLES / 2, evidence).untouched();
        // Touched memory leaves the same room under the promise on pages of either size.
        let mut unproven = found.untouched() + advised.saturating_sub(found.sampled);
        if is_staked && unproven > RANGE_BYTES {
            // The middle of a long block may never be filled, and is not at risk.
            let in_ends = untouched_in(span.start..small.start) + untouched_in(small.end..span.end);
            unproven = unproven.min(in_ends);
        }
        // Another thread may have resized or freed it meanwhile.
        if self.end.load(Relaxed) == end {
            self.set_proof(found.touched, unproven.min(advised));
        }
        if self.block.load(Relaxed) == 0 {
            self.set_proof(0, 0);
        }
        found.density().is_dense()
    }

    /// This ends the caller's hold.
    fn fill(&self, block: &Range<usize>, mapping_end: usize, advised: usize, touched: usize) {
        self.mapping_end.store(mapping_end, Relaxed);
        self.length.store(block.end.saturating_sub(block.start), Relaxed);
        self.advised.store(advised, Relaxed);
        self.set_proof(touched, advised.saturating_sub(touched));
        self.is_measured.store(false, Relaxed);
        self.end.store(block.end, Release);
    }

    /// # Safety
    /// The program has not seen the block, whose contents do not matter.
    unsafe fn mark(&self, block: Range<usize>, end: usize) {
        let pages = density::sampled_pages(block, SAMPLES).0.filter(|&page| page < end);
        // SAFETY: passed on to the caller.
        pages.for_each(|page| unsafe { density::mark(page) });
        self.marked_end.store(end, Relaxed);
    }

    fn forget_evidence(&self) {
        [&self.marked_end, &self.small_end].iter().for_each(|it| it.store(0, Relaxed));
    }
}

fn unmeasured() -> impl Iterator<Item = &'static Entry> {
    BLOCKS.entries.iter().filter(|it| it.block.load(Relaxed) != 0 && !it.is_measured.load(Relaxed))
}

fn measure_new() {
    unmeasured().for_each(|entry| _ = entry.measure());
}

/// A new block may hold all of the budget, although it has been filled.
pub fn settle_stakes() {
    unmeasured()
        .filter(|it| it.unproven.load(Relaxed) > RANGE_BYTES)
        .for_each(|it| _ = it.measure());
}

/// Some blocks were measured before the program had filled them, or not at all.
pub fn review() {
    let ready = BLOCKS.entries.iter().filter(|entry| entry.is_ready());
    let most_unproven = ready.max_by_key(|entry| entry.unproven.load(Relaxed));
    most_unproven.filter(|entry| entry.unproven.load(Relaxed) > RANGE_BYTES).map(Entry::measure);
}

/// Advice splits a mapping, and a `userfaultfd` cannot fill pages across the split in one step.
fn is_choosing() -> bool {
    mode() == HugePages::Auto
        && !transparent::come_unasked()
        && transparent::can_advise()
        && !density::has_own_paging()
}

/// Whether the next block will get huge pages, so that it is worth aligning.
pub fn expects_dense() -> bool {
    is_choosing() && {
        measure_new();
        review();
        latest_density().is_dense()
    }
}

/// Advice for less than all of this splits the mapping, and glibc can then no longer remap it.
///
/// # Safety
/// The block is glibc's, and live.
unsafe fn mapping_of(block: *mut u8, end: usize) -> Range<usize> {
    // SAFETY: passed on to the caller.
    let start = unsafe { glibc::own_mapping_start(block) }.unwrap_or(block.addr());
    start & !(sys::page_size() - 1)..end.next_multiple_of(sys::page_size())
}

/// Only such blocks get an entry, or are watched or kept, so [`forget`] has nothing to do for others.
#[inline(always)]
pub fn may_have_entry(block: usize) -> bool {
    block % 4096 <= 64
}

/// # Safety
/// The block is glibc's and live, with `usable` bytes, of which the program asked for `size`.
pub unsafe fn advise(block: *mut u8, size: usize, usable: usize, origin: Origin) {
    // SAFETY: passed on to the caller.
    unsafe {
        let mapping = mapping_of(block, block.addr() + usable);
        match mode() {
            HugePages::Auto if is_choosing() => {
                advise_within_budget(block.addr()..block.addr() + size, mapping, origin, None)
            }
            HugePages::Auto | HugePages::Never => {}
            _ => _ = transparent::make_huge(mapping),
        }
    }
}

/// `earlier` is the entry of a block that has been resized, which the caller holds.
///
/// # Safety
/// `origin` is true.
unsafe fn advise_within_budget(
    block: Range<usize>,
    mapping: Range<usize>,
    origin: Origin,
    earlier: Option<&'static Entry>,
) {
    let length = block.end.saturating_sub(block.start);
    kept_block::release();
    measure_new();
    let is_in_loop = BLOCKS.freed_in_a_row.swap(0, Relaxed) != 0;
    let (density, found) = match origin {
        Origin::Resized { contents, length: old } => {
            let contents = contents.addr()..contents.addr() + old.min(length);
            let measure = || density::of_span(contents, SAMPLES, |_| Evidence::Contents);
            let mut found = sandbox::unless_filtered(measure).unwrap_or_default();
            found.touched =
                found.touched.saturating_sub(earlier.map_or(0, |it| it.stale.load(Relaxed)));
            (found.density(), found)
        }
        _ => (latest_density(), Sample::default()),
    };
    let Some(entry) =
        earlier.or_else(|| may_have_entry(block.start).then(|| new_entry(block.start))?)
    else {
        return;
    };
    // Huge pages stay resident when their advice ends.
    let resident = earlier.map_or(0, |entry| entry.advised.load(Relaxed).min(mapping.len()));
    entry.set_proof(found.touched, 0);
    let allowed = match (density.is_dense(), is_in_loop) {
        (false, _) => 0,
        (true, false) => found.touched + budget().allowance() + budget().credit(),
        (true, true) => found.touched + budget().allowance_in_loop() + budget().credit(),
    };
    // What pads an aligned block stays on small pages.
    let whole = match block.start.is_multiple_of(ALIGNMENT) && earlier.is_none() {
        true => block.start..block.end.next_multiple_of(ALIGNMENT).min(mapping.end),
        false => mapping.clone(),
    };
    let huge = whole.start..if allowed >= whole.len() {
        whole.end
    } else {
        whole.start + allowed / RANGE_BYTES * RANGE_BYTES
    };
    entry.claim(found.touched, huge.len());
    let mut advised = if transparent::make_huge(huge.clone()) { huge.len() } else { 0 };
    let mut small = if advised == 0 { mapping.start } else { huge.end }..mapping.end;
    let is_resized = matches!(origin, Origin::Resized { .. });
    if is_resized {
        // Advice follows a mapping as it grows.
        transparent::make_small(small.clone());
    } else if origin.may_be_written() && advised > 0 {
        // SAFETY: passed on to the caller.
        unsafe { entry.mark(block.clone(), huge.end) };
    }
    let is_guess = matches!(origin, Origin::Uninitialised) && density == Density::UNKNOWN;
    let is_staked = is_guess && accounts::may_stake();
    let is_watched = !is_resized
        && observer::tell(|it| (it.mapped_block)(small.clone(), block.start, is_staked))
            == Some(true);
    if is_staked && !is_watched {
        advised = stake(entry, &mut small);
    }
    if !is_watched && !is_resized {
        entry.small_start.store(small.start.max(block.start), Relaxed);
        entry.small_end.store(small.end.min(block.end), Relaxed);
    }
    entry.is_uniform.store(!is_watched && (advised == 0 || huge == mapping), Relaxed);
    entry.is_in_loop.store(is_in_loop, Relaxed);
    entry.fill(&block, mapping.end, advised.max(resident), found.touched);
}

/// Advises the ends of `small`, where filling begins, and leaves it what lies between. The very first
/// pages stay small, so a barely used buffer costs nothing. Returns the bytes advised.
fn stake(entry: &Entry, small: &mut Range<usize>) -> usize {
    let whole = (small.start + 1).next_multiple_of(RANGE_BYTES)..small.end & !(RANGE_BYTES - 1);
    let ranges = whole.len().min(budget().allowance()) / RANGE_BYTES;
    entry.claim(0, ranges * RANGE_BYTES);
    *small =
        whole.start + (ranges - ranges / 3) * RANGE_BYTES..whole.end - ranges / 3 * RANGE_BYTES;
    let ends = [whole.start..small.start, small.end..whole.end].into_iter();
    ends.filter(|end| transparent::make_huge(end.clone())).map(|end| end.len()).sum()
}

/// The kept block, if it suits. `usable_size` is glibc's.
pub fn reuse(
    size: usize,
    origin: Origin,
    usable_size: impl FnOnce(*mut u8) -> usize,
) -> Option<*mut u8> {
    origin.may_be_written().then_some(())?;
    let Kept { block, resident, .. } = kept_block::take(size)?;
    BLOCKS.freed_in_a_row.store(0, Relaxed);
    if let Some(entry) = new_entry(block) {
        let mapping_end = (block + usable_size(block as _)).next_multiple_of(sys::page_size());
        entry.claim(0, resident);
        // SAFETY: nobody has the block yet.
        unsafe { entry.mark(block..block + size, block + resident) };
        entry.small_start.store(block + resident, Relaxed);
        entry.small_end.store(block + size, Relaxed);
        entry.is_uniform.store(false, Relaxed);
        entry.is_in_loop.store(true, Relaxed);
        entry.fill(&(block..block + size), mapping_end, resident, 0);
    } else {
        // SAFETY: as above. Nothing could account for what is resident.
        unsafe {
            transparent::make_small(mapping_of(block as _, block + usable_size(block as _)));
            discard(block..block + resident);
        }
    }
    Some(block as _)
}

/// The caller holds the result.
fn new_entry(block: usize) -> Option<&'static Entry> {
    let take = |entry: &&Entry| entry.block.compare_exchange(0, block, Acquire, Relaxed).is_ok();
    // A block that has proved dense needs its entry least.
    let evict = |entry: &&Entry| {
        let earlier = entry.block.load(Relaxed);
        entry.is_measured.load(Relaxed)
            && entry.unproven.load(Relaxed) <= entry.proven.load(Relaxed) / 8
            && entry.hold(earlier).is_some()
    };
    let entry = BLOCKS.entries.iter().find(take).or_else(|| BLOCKS.entries.iter().find(evict))?;
    entry.block.store(block, Relaxed);
    entry.claim(0, 0);
    entry.stale.store(0, Relaxed);
    entry.forget_evidence();
    Some(entry)
}

#[inline(always)]
fn entry_of(block: usize) -> Option<&'static Entry> {
    // While another thread moves its block, that one's entry still has the address which it left.
    let is_its = |entry: &&Entry| entry.is_ready() && entry.block.load(Relaxed) == block;
    may_have_entry(block).then(|| BLOCKS.entries.iter().find(is_its))?
}

/// Call this before any block of the system allocator's is freed. Returns whether it has been
/// kept instead.
///
/// # Safety
/// The block is live, and is not used again.
#[inline(always)]
pub unsafe fn forget(block: *mut u8, usable_size: impl FnOnce(*mut u8) -> usize) -> bool {
    observer::tell(|it| (it.before_mapped_block_changes)(block.addr(), false));
    if block.addr().is_multiple_of(ALIGNMENT) {
        kept_block::release_if_freed_again(block.addr());
    }
    // SAFETY: passed on to the caller. Only glibc's blocks get entries.
    entry_of(block.addr()).is_some_and(|entry| unsafe { retire(entry, block, usable_size(block)) })
}

#[inline(never)]
unsafe fn retire(entry: &Entry, block: *mut u8, usable: usize) -> bool {
    // The block that replaces this one has been filled by now.
    review();
    let is_dense = entry.measure();
    let is_in_loop = entry.is_in_loop.load(Relaxed);
    entry.hold(block.addr()).inspect(|_| entry.vacate());
    let freed =
        if is_dense { BLOCKS.freed_in_a_row.fetch_add(usable, Relaxed) + usable } else { 0 };
    if !is_dense || freed > 2 * kept_block::MOST_BYTES {
        kept_block::release();
        return false;
    }
    // SAFETY: as for `forget`.
    unsafe {
        is_in_loop
            && glibc::own_mapping_start(block).is_some()
            && kept_block::offer(block.addr(), usable, mapping_of(block, block.addr() + usable))
    }
}

/// Runs `realloc`, which is told whether glibc could remap the block. If not, glibc would copy every
/// page, touched or not. Also returns whether the block needs no new advice.
///
/// # Safety
/// The block is live.
pub unsafe fn resize(
    block: *mut u8,
    size: usize,
    usable_size: impl FnOnce(*mut u8) -> usize,
    realloc: impl FnOnce(bool) -> *mut u8,
) -> (*mut u8, bool) {
    let risk =
        observer::tell(|it| (it.before_mapped_block_changes)(block.addr(), true)).unwrap_or(0);
    ACCOUNTS.risk.add(risk);
    let Some(entry) = entry_of(block.addr()) else { return (realloc(true), false) };
    if risk > 0 {
        [&entry.advised, &entry.unproven].iter().for_each(|it| _ = it.fetch_add(risk, Relaxed));
    }
    if entry.marked_end.load(Relaxed) != 0 {
        // At another length the samples lie elsewhere, and would take markers and old contents for its own.
        entry.measure();
        entry.stale.store(entry.unproven.load(Relaxed), Relaxed);
    }
    let Some(end) = entry.hold(block.addr()) else { return (realloc(true), false) };
    entry.forget_evidence();
    let is_uniform = entry.is_uniform.load(Relaxed);
    // SAFETY: passed on to the caller. Only glibc's blocks get entries.
    let resized = realloc(is_uniform || unsafe { join(block, entry.mapping_end.load(Relaxed)) });
    if resized.is_null() {
        entry.end.store(end, Release);
        return (resized, true);
    }
    if !may_have_entry(resized.addr()) || size < RANGE_BYTES {
        entry.vacate();
        return (resized, false);
    }
    let (span, length) = (resized.addr()..resized.addr() + size, end.saturating_sub(block.addr()));
    // SAFETY: glibc has just returned it.
    let mapping = unsafe { mapping_of(resized, resized.addr() + usable_size(resized)) };
    entry.block.store(span.start, Relaxed);
    entry.mapping_end.store(mapping.end, Relaxed);
    let advice_holds =
        is_uniform && size.abs_diff(entry.length.load(Relaxed)) < GROWTH_BETWEEN_SAMPLES;
    if advice_holds {
        entry.end.store(span.end, Release);
    } else {
        let origin = Origin::Resized { contents: resized, length };
        // SAFETY: it has been resized.
        unsafe { advise_within_budget(span, mapping, origin, Some(entry)) };
    }
    (resized, true)
}

/// Gives all of a block's mapping the same advice, and returns whether that has made it one again.
/// It does not in the child of a fork.
///
/// # Safety
/// The block is glibc's, and live.
unsafe fn join(block: *mut u8, end: usize) -> bool {
    // SAFETY: passed on to the caller.
    let (mapping, is_mapped) =
        unsafe { (mapping_of(block, end), glibc::own_mapping_start(block).is_some()) };
    transparent::make_small(mapping.clone());
    !is_mapped || sandbox::unless_filtered(|| sys::is_one_mapping(mapping)) == Some(true)
}
