//! `zone-model`: sends `free` along the routes that it can take on macOS.
//! docs/reference/platforms.md says what the model leaves out.

mod table;

use core::sync::atomic::AtomicU8;
use core::sync::atomic::Ordering::Relaxed;

use table::Table;

use super::promotion::{Registry, register_first};
use super::{Event, Host, Shared, Zone};
use crate::protocol::settings::ZoneModel;
use crate::shim::heap::{self, gate};
use crate::shim::memory::manager::CallKind;
use crate::shim::profiler::counted;
use crate::shim::session::{self, record};
use crate::shim::zone;

static ROUTE: AtomicU8 = AtomicU8::new(ZoneModel::Off as u8);
static TABLE: Table = Table::empty();
static OURS: Shared = Shared::new(Zone::of_mimalloc::<Linux>());
/// Stands for Apple's zone. glibc cannot tell its own blocks, so it gets those that nobody claims.
static APPLES: Shared = Shared::new(Zone { size: decline, ..Zone::of_mimalloc::<Linux>() });

extern "C" fn decline(_: *mut Zone, _: *mut u8) -> usize {
    0
}

/// Call this at load, before mimalloc starts.
pub fn choose(route: ZoneModel) {
    if route == ZoneModel::Off {
        return;
    }
    let mut table = &TABLE;
    // SAFETY: both zones are static, and nothing walks the table until the gate says so.
    unsafe {
        table.register(APPLES.get());
        if route == ZoneModel::ZoneFirst {
            register_first(&mut table, OURS.get());
        } else {
            table.register(OURS.get());
        }
    }
    ROUTE.store(route as u8, Relaxed);
    gate::divert_frees(gate::FreeRoute::ZoneModel);
}

/// # Safety
/// As for [`heap::free`].
#[inline(never)]
pub unsafe extern "C" fn free(block: *mut u8) {
    if block.is_null() {
        return;
    }
    // SAFETY: passed on to the caller; a block that no zone claims is not mimalloc's.
    unsafe {
        if session::is_counting() {
            counted::note_free(block);
        }
        let dispatch = || match ROUTE.load(Relaxed) == ZoneModel::Checked as u8 {
            true => zone::heap::free_if_own::<Linux>(block),
            false => TABLE.free(block),
        };
        if heap::with_thread_heap(CallKind::Free, dispatch) != Some(true) {
            Linux::free_foreign(block);
        }
    }
}

struct Linux;

impl Host for Linux {
    #[inline(always)]
    fn is_counting() -> bool {
        session::is_counting()
    }

    /// `free` has counted the block already. That the zone code saw it shows that it took the route.
    fn count(_: Event) {
        record::zone_model(ROUTE.load(Relaxed));
    }

    #[inline(never)]
    unsafe fn free_foreign(block: *mut u8) {
        // SAFETY: passed on to the caller.
        unsafe { heap::free(block) }
    }

    unsafe fn reallocate_foreign(block: *mut u8, size: usize) -> *mut u8 {
        // SAFETY: passed on to the caller, and the zone never asks for zero bytes.
        unsafe { heap::reallocate(block, size) }
    }
}
