//! Pages from the kernel's hugetlb pool.
//!
//! A forked child that writes to such a page needs a copy from the pool, and is killed if there is
//! none. So a process takes pages only while as many as it holds stay free.

use core::ffi::c_int;
use core::ops::Range;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicUsize};

use super::window::{self, FIRST_ARENA_BYTES};
use crate::protocol::residency::{kib_field, leading_number};
use crate::protocol::session::Obstacle;
use crate::protocol::settings::HugePages;
use crate::shim::os::text::Text;
use crate::shim::os::{sandbox, sys};
use crate::shim::session::record;

/// Zero unless a pool is in use.
static PAGE_BYTES: AtomicUsize = AtomicUsize::new(0);
static HELD_BYTES: AtomicUsize = AtomicUsize::new(0);
static DRY: AtomicBool = AtomicBool::new(false);

#[inline(never)]
pub fn choose_pool(mode: HugePages) {
    let default_size = || {
        let mut buffer = [0; 2048];
        kib_field(sys::read_file(c"/proc/meminfo", &mut buffer).ok()?, b"Hugepagesize:")
    };
    let size = if mode == HugePages::Hugetlb1G {
        Some(1 << 30)
    } else {
        sandbox::unless_filtered(default_size).flatten()
    };
    match size.filter(|size| size.is_power_of_two() && *size <= 1 << 30) {
        Some(size) => PAGE_BYTES.store(size as usize, Relaxed),
        None => record::obstacle(Obstacle::PoolMissing),
    }
    DRY.store(allowance() == 0, Relaxed);
}

/// The bytes that this process may still take, in whole pages.
fn allowance() -> usize {
    let page = PAGE_BYTES.load(Relaxed);
    if page == 0 {
        return 0;
    }
    let count = |file: &str| {
        let path = Text::<96>::of(format_args!(
            "/sys/kernel/mm/hugepages/hugepages-{}kB/{file}",
            page >> 10
        ));
        leading_number(sys::read_file(path.as_c_str(), &mut [0; 32]).ok()?)
            .map(|count| count as usize)
    };
    let read = || {
        Some((
            count("nr_hugepages")?,
            count("free_hugepages")?.saturating_sub(count("resv_hugepages")?),
        ))
    };
    let Some(pool) = sandbox::unless_filtered(read) else {
        record::obstacle(Obstacle::Sandboxed);
        return 0;
    };
    let (total, available) = pool.unwrap_or_default();
    let allowance = available.saturating_sub(HELD_BYTES.load(Relaxed) / page) / 2 * page;
    if allowance == 0 {
        record::obstacle(if total == 0 { Obstacle::PoolMissing } else { Obstacle::PoolLow });
    }
    allowance
}

/// The size of the pool's pages, unless the latest arena had to do without them.
pub fn page_bytes_on_offer() -> Option<usize> {
    Some(PAGE_BYTES.load(Relaxed)).filter(|&page| page != 0 && !DRY.load(Relaxed))
}

pub fn has_room_for(size: usize) -> bool {
    PAGE_BYTES.load(Relaxed) != 0 && size.saturating_add(FIRST_ARENA_BYTES) <= allowance()
}

/// Maps an arena that begins with as many of the pool's pages as it may have, and returns those.
pub fn map(length: usize, flags: c_int) -> Option<Range<usize>> {
    let page = PAGE_BYTES.load(Relaxed);
    let wanted = length.checked_div(page)? * page;
    let taken = allowance().min(wanted);
    if taken < wanted && taken > 0 {
        record::obstacle(Obstacle::PoolLow);
    }
    DRY.store(taken == 0, Relaxed);
    if taken == 0 {
        return None;
    }
    let pool_flags =
        sys::ANONYMOUS | libc::MAP_HUGETLB | ((page.ilog2() as c_int) << libc::MAP_HUGE_SHIFT);
    let map_both = |address| {
        sys::map_at(address, taken, sys::READ_WRITE, pool_flags)?;
        let rest = if taken < length {
            sys::map_at(address + taken, length - taken, sys::READ_WRITE, flags)
        } else {
            Ok(())
        };
        // SAFETY: nobody has seen the first part.
        rest.inspect_err(|_| _ = unsafe { sys::unmap(address, taken) })
    };
    let address = window::fill(length, page, map_both)
        .inspect_err(|_| record::obstacle(Obstacle::PoolLow))
        .ok()?;
    HELD_BYTES.fetch_add(taken, Relaxed);
    Some(address..address + taken)
}
