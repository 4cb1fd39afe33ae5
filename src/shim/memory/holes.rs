//! Discarding the kernel pages between a page's live blocks, and putting those blocks back in service.

use core::ops::Range;
use core::sync::atomic::Ordering::Relaxed;

use super::accounts::ACCOUNTS;
use super::ledger::Effort;
use super::ledger::holes::Holes;
use super::lock::Wait;
use super::window::SLICES;
use super::{discard, notes, pools};
use crate::shim::mimalloc::free_lists::{BlockSet, ExclusivePage};
use crate::shim::mimalloc::page::Page;
use crate::shim::mimalloc::thread_heap::ThreadHeap;
use crate::shim::os::thread;

/// A page whose holes are off its lists, and have yet to be discarded.
pub struct Unlisted {
    page: ExclusivePage,
    holes: Holes,
    earlier: Holes,
}

impl Unlisted {
    fn runs(&self) -> impl Iterator<Item = Range<usize>> + use<> {
        let start = self.page.page().start();
        self.holes.runs_beyond(self.earlier).map(move |run| start + run.start..start + run.end)
    }
}

/// Returns the bytes in new holes.
pub fn discard<'a>(pages: impl Iterator<Item = &'a Unlisted> + Clone) -> usize {
    let runs = || pages.clone().flat_map(Unlisted::runs);
    // SAFETY: no live block and no link lies in a hole, and nobody can allocate from these pages.
    let stayed = unsafe {
        match discard::discard_all(runs()) {
            true => 0,
            false => runs().filter(|run| !discard::discard(run.clone())).map(|it| it.len()).sum(),
        }
    };
    let new = pages.map(|it| it.holes.bytes().saturating_sub(it.earlier.bytes()));
    new.sum::<usize>().saturating_sub(stayed)
}

/// Makes all the holes that it can in a page, if they come to `least` bytes and some are new.
pub fn unlist(mut page: ExclusivePage, least: usize, effort: &mut Effort) -> Option<Unlisted> {
    let (geometry, note) = (page.geometry()?, notes::of_page(page.page()));
    let (blocks, start, earlier) = (0..geometry.count, page.page().start(), note.holes());
    let mut free = BlockSet::EMPTY;
    if earlier.bits != 0 {
        blocks
            .clone()
            .filter(|&block| earlier.hide(geometry, block))
            .for_each(|it| _ = free.insert(it));
    }
    // Each link is likely to miss the cache.
    effort.spend(1 + geometry.count / 16);
    note.live_when_searched.store(page.page().blocks_in_use().max(1) as u16, Relaxed);
    page.find_free_blocks(geometry, &mut free)?;
    let holes = Holes::between(&free, geometry, earlier.shift);
    let has_new = holes.bits & !earlier.bits != 0;
    (has_new && holes.bytes() >= least && page.page().blocks_in_use() < geometry.count)
        .then_some(())?;
    let split =
        |pool: &mut pools::Pool, kernel: &mut _| pool.spans.ledger.split(start, effort, kernel);
    pools::with(SLICES, Wait::Briefly, split)?.then_some(())?;
    let listed = blocks.filter(|&block| free.contains(block) && !holes.hide(geometry, block));
    // SAFETY: the blocks were on the lists or in holes, and `between` leaves one of them listed.
    unsafe { page.replace_lists(geometry, listed) };
    // With every block listed, nothing would tell us when the holes were used again.
    note.holes.store(if page.page().has_unlisted_blocks() { holes.bits } else { 0 }, Relaxed);
    holes.runs_beyond(earlier).for_each(|run| effort.spend(Effort::of_small_pages(run.len())));
    Some(Unlisted { page, holes, earlier })
}

/// Lists the blocks in a page's holes again, now that their size needs room.
///
/// # Safety
/// The caller has just had a block in the page from `heap`, which no other thread is using, and is
/// inside a [call](super::threads::Call).
#[cold]
pub unsafe fn relist(page: Page, heap: Option<ThreadHeap>) -> Option<()> {
    // SAFETY: passed on to the caller.
    let mut exclusive = unsafe { ExclusivePage::holding_block(page, heap) }?;
    let geometry = exclusive.geometry()?;
    let holes = notes::of_page(page).forget_holes(page.start());
    let unlisted = (0..geometry.count).filter(|&block| holes.hide(geometry, block));
    // SAFETY: a block whose link is in a hole is free and on no list.
    unsafe { exclusive.add_to_lists(geometry, unlisted) };
    ACCOUNTS.refilled.add(holes.bytes());
    ACCOUNTS.fresh.add(holes.bytes());
    let local = &thread::state().memory;
    local.fresh.set(local.fresh.get() + holes.bytes());
    local.growing_pool.set(SLICES as u8);
    local.has_news.set(local.has_news.get() || local.fresh.get() >= 512 << 10);
    Some(())
}
