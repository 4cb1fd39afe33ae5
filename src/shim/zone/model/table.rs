//! A stand-in for libmalloc's table of zones, and for the walk by which `free` finds a block's owner.

use core::ptr::null_mut;
use core::sync::atomic::Ordering::{Relaxed, SeqCst};
use core::sync::atomic::{AtomicPtr, AtomicUsize};

use crate::shim::zone::Zone;
use crate::shim::zone::promotion::Registry;

/// The zones that a process starts with. Their slots always hold some zone, so they can be read
/// with no synchronisation.
const INITIAL_ZONES: usize = 1;

pub struct Table {
    slots: [AtomicPtr<Zone>; 2],
    count: AtomicUsize,
    /// Threads that are past the initial slots, for which an unregistration would have to wait.
    walkers: AtomicUsize,
}

impl Table {
    pub const fn empty() -> Self {
        Self {
            slots: [const { AtomicPtr::new(null_mut()) }; _],
            count: AtomicUsize::new(0),
            walkers: AtomicUsize::new(0),
        }
    }

    /// Frees `block` in the zone that claims it, and returns whether one did.
    ///
    /// # Safety
    /// `block` is live, and is not used again if this returns true.
    #[inline(always)]
    pub unsafe fn free(&self, block: *mut u8) -> bool {
        let Some((zone, size)) = self.owner_of(block) else { return false };
        // SAFETY: the zone has just claimed the block.
        unsafe { ((&raw const (*zone).free_definite_size).read_volatile())(zone, block, size) };
        true
    }

    #[inline(always)]
    fn owner_of(&self, block: *mut u8) -> Option<(*mut Zone, usize)> {
        (0..INITIAL_ZONES).find_map(|slot| self.ask(slot, block)).or_else(|| {
            self.walkers.fetch_add(1, SeqCst);
            let later =
                (INITIAL_ZONES..self.count.load(Relaxed)).find_map(|slot| self.ask(slot, block));
            self.walkers.fetch_sub(1, SeqCst);
            later
        })
    }

    #[inline(always)]
    fn ask(&self, slot: usize, block: *mut u8) -> Option<(*mut Zone, usize)> {
        let zone = Some(self.slots.get(slot)?.load(Relaxed)).filter(|zone| !zone.is_null())?;
        // SAFETY: a registered zone lives for good, and its `size` accepts any address. The read is
        // volatile so that the compiler keeps the indirect call, which is what is being measured.
        let size = unsafe { ((&raw const (*zone).size).read_volatile())(zone, block) };
        (size != 0).then_some((zone, size))
    }
}

impl Registry for &Table {
    fn first(&self) -> *mut Zone {
        self.slots[0].load(Relaxed)
    }

    /// The model has none.
    fn purgeable(&mut self) -> *mut Zone {
        null_mut()
    }

    unsafe fn register(&mut self, zone: *mut Zone) {
        if let Some(slot) = self.slots.get(self.count.load(Relaxed)) {
            slot.store(zone, Relaxed);
            self.count.fetch_add(1, Relaxed);
        }
    }

    unsafe fn unregister(&mut self, zone: *mut Zone) {
        let used = self.slots.get(..self.count.load(Relaxed)).unwrap_or_default();
        let found = used.iter().find(|slot| slot.load(Relaxed) == zone);
        if let (Some(slot), Some(last)) = (found, used.last()) {
            slot.store(last.load(Relaxed), Relaxed);
            self.count.fetch_sub(1, Relaxed);
        }
    }
}

#[cfg(test)]
#[allow(clippy::undocumented_unsafe_blocks, reason = "the zones are static and the blocks live")]
mod tests {
    use std::cell::RefCell;

    use super::*;
    use crate::shim::zone::heap::{self, Request};
    use crate::shim::zone::promotion::register_first;
    use crate::shim::zone::test_host::{COUNTING, Seen, TestHost, foreign_block, seen};
    use crate::shim::zone::{Event, Shared};

    static OURS: Shared = Shared::new(Zone::of_mimalloc::<TestHost>());
    static OTHER: Shared = Shared::new(Zone { size: decline, ..Zone::of_mimalloc::<TestHost>() });

    thread_local! {
        static DECLINED: RefCell<Vec<*mut u8>> = const { RefCell::new(Vec::new()) };
    }

    extern "C" fn decline(_: *mut Zone, block: *mut u8) -> usize {
        DECLINED.with_borrow_mut(|blocks| blocks.push(block));
        0
    }

    /// Frees a block of each heap, and returns whether the other zone was asked about ours.
    fn other_is_asked(table: &Table) -> bool {
        let (own, foreign) = (heap::allocate::<TestHost>(32, Request::Plain), foreign_block(32));
        COUNTING.set(true);
        assert!(unsafe { table.free(own) && !table.free(foreign) });
        assert_eq!(seen(), [Seen::Counted(Event::Freed { usable: 32 })]);
        assert_eq!(table.walkers.load(SeqCst), 0);
        let declined = DECLINED.take();
        assert!(declined.contains(&foreign));
        declined.contains(&own)
    }

    #[test]
    fn a_promoted_zone_is_asked_first() {
        let mut table = &Table::empty();
        unsafe { table.register(OTHER.get()) };
        assert!(unsafe { register_first(&mut table, OURS.get()) });
        assert!(!other_is_asked(table));
    }

    #[test]
    fn a_late_zone_is_asked_after_the_first_has_declined() {
        let mut table = &Table::empty();
        [&OTHER, &OURS].into_iter().for_each(|zone| unsafe { table.register(zone.get()) });
        assert!(other_is_asked(table));
    }
}
