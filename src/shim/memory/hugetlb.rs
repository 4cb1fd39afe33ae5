//! Pages from the kernel's hugetlb pool.
//!
//! A forked child that writes to such a page needs a copy from the pool, and is killed if there is
//! none. So a process takes pages only while as many as it holds stay free.

use core::ffi::c_int;
use core::ops::Range;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

use super::window::LEAST_BYTES;
use crate::protocol::residency::{kib_field, leading_number};
use crate::protocol::session::Obstacle;
use crate::protocol::settings::HugePages;
use crate::shim::os::text::Text;
use crate::shim::os::{control_group, futex, sandbox, sys};
use crate::shim::session::record;

struct Pool {
    /// Zero unless one is in use.
    page_bytes: AtomicUsize,
    held_bytes: AtomicUsize,
}

static POOL: Pool = Pool { page_bytes: AtomicUsize::new(0), held_bytes: AtomicUsize::new(0) };

#[inline(never)]
pub fn choose_pool(mode: HugePages) {
    if !matches!(mode, HugePages::Hugetlb | HugePages::Hugetlb1G) {
        return;
    }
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
        Some(size) => POOL.page_bytes.store(size as usize, Relaxed),
        None => record::obstacle(Obstacle::PoolMissing),
    }
}

/// The bytes that this process may still take, in whole pages.
fn allowance() -> usize {
    let page = POOL.page_bytes.load(Relaxed);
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
            count("free_hugepages")?
                .saturating_sub(count("resv_hugepages")?)
                .min(room_in_groups(page) / page),
        ))
    };
    let Some(pool) = sandbox::unless_filtered(read) else {
        record::obstacle(Obstacle::Sandboxed);
        return 0;
    };
    let (total, available) = pool.unwrap_or_default();
    let allowance = available.saturating_sub(POOL.held_bytes.load(Relaxed) / page) / 2 * page;
    if allowance == 0 {
        record::obstacle(if total == 0 { Obstacle::PoolMissing } else { Obstacle::PoolLow });
    }
    allowance
}

/// A control group's limit is enforced with SIGBUS when a page is first touched.
fn room_in_groups(page: usize) -> usize {
    let (count, unit) = match page {
        ..0x10_0000 => (page >> 10, "KB"),
        0x10_0000..0x4000_0000 => (page >> 20, "MB"),
        _ => (page >> 30, "GB"),
    };
    let room = |group: control_group::Group| {
        let read = |name| group.numbers(format_args!("hugetlb.{count}{unit}.{name}"))[0];
        let limit = read("max").or_else(|| read("limit_in_bytes"))?;
        Some(limit.saturating_sub(read("current").or_else(|| read("usage_in_bytes"))?) as usize)
    };
    control_group::groups("hugetlb", &mut [0; 1024]).filter_map(room).min().unwrap_or(usize::MAX)
}

/// Takes the pages now, so that a limit which cannot be read is an error and not a signal.
fn claim(bytes: Range<usize>, page: usize) -> bool {
    let is_claimed = bytes.clone().step_by(page).all(futex::can_read);
    if !is_claimed {
        // SAFETY: nobody has seen the mapping.
        let _ = unsafe { sys::unmap(bytes.start, bytes.len()) };
    }
    is_claimed
}

pub fn is_in_use() -> bool {
    POOL.page_bytes.load(Relaxed) != 0
}

pub fn has_room_for(size: usize) -> bool {
    is_in_use() && size.saturating_add(LEAST_BYTES) <= allowance()
}

/// Maps as many of the pool's pages as it may from the start of `bytes`, and returns their end.
/// The last may reach beyond `bytes`, but not beyond `limit`.
pub fn map(bytes: Range<usize>, limit: usize) -> usize {
    let page = POOL.page_bytes.load(Relaxed);
    if page == 0 || !bytes.start.is_multiple_of(page) {
        return bytes.start;
    }
    let wanted =
        bytes.end.next_multiple_of(page).min(limit / page * page).saturating_sub(bytes.start);
    let taken = allowance().min(wanted);
    let flags =
        sys::ANONYMOUS | libc::MAP_HUGETLB | ((page.ilog2() as c_int) << libc::MAP_HUGE_SHIFT);
    let is_mapped = taken > 0
        && sys::map_at(bytes.start, taken, sys::READ_WRITE, flags).is_ok()
        && claim(bytes.start..bytes.start + taken, page);
    if taken > 0 && (taken < wanted || !is_mapped) {
        record::obstacle(Obstacle::PoolLow);
    }
    POOL.held_bytes.fetch_add(if is_mapped { taken } else { 0 }, Relaxed);
    bytes.start + if is_mapped { taken } else { 0 }
}
