//! Notices a program that keeps ending before its patches have paid for themselves.
//!
//! Nothing at load says how long a process will live, but a script that has just run sqlite3 for a
//! millisecond, several times, will most likely do so again. The count of such runs in a row is the
//! target of a link beside the plans, so a run of either kind writes nothing.

use core::ffi::CStr;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicU8, AtomicU32};

use crate::protocol::plan::cost;
use crate::shim::os::{sandbox, sys};

const MAX_PATH_BYTES: usize = 512;

/// The link's path. It is copied since programs overwrite their variables.
static LINK: [AtomicU8; MAX_PATH_BYTES] = [const { AtomicU8::new(0) }; _];
static BRIEF_RUNS: AtomicU8 = AtomicU8::new(0);
/// What patching copies, or would have. Zero if this process is not being timed.
static PAGES: AtomicU32 = AtomicU32::new(0);
static PROCESS: AtomicU32 = AtomicU32::new(0);

/// Reads the count, and keeps what [`at_exit`] needs to bring it up to date.
pub fn brief_runs(link: &CStr) -> u8 {
    if link.count_bytes() >= MAX_PATH_BYTES {
        return 0;
    }
    LINK.iter().zip(link.to_bytes()).for_each(|(to, &byte)| to.store(byte, Relaxed));
    let count = match sys::read_link(link, &mut [0; 2]) {
        Ok(&[digit @ b'1'..=b'9']) => digit - b'0',
        _ => 0,
    };
    BRIEF_RUNS.store(count, Relaxed);
    PROCESS.store(sys::process_id(), Relaxed);
    count
}

pub fn add_pages(pages: u32) {
    PAGES.fetch_add(pages, Relaxed);
}

pub fn at_exit() {
    if PAGES.load(Relaxed) == 0 || PROCESS.load(Relaxed) == 0 {
        return;
    }
    sandbox::unless_filtered(|| {
        let before = BRIEF_RUNS.load(Relaxed);
        let after = match cpu_microseconds() {
            Some(used) if used >= cost::break_even_microseconds(PAGES.load(Relaxed)) => 0,
            // A forked child paid nothing.
            Some(_) if sys::process_id() == PROCESS.load(Relaxed) => before + 1,
            _ => before,
        };
        if after != before && after <= cost::MAX_BRIEF_RUNS {
            record(after);
        }
    });
}

fn cpu_microseconds() -> Option<u64> {
    let mut used = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    let clock = libc::CLOCK_PROCESS_CPUTIME_ID as usize;
    // SAFETY: the kernel writes one timespec.
    unsafe { sys::call(libc::SYS_clock_gettime, [clock, &raw mut used as usize]) }.ok()?;
    Some(used.tv_sec as u64 * 1_000_000 + used.tv_nsec as u64 / 1000)
}

/// Processes that race here can lose a count, which only delays the verdict.
fn record(count: u8) {
    let (here, link, digit) = (libc::AT_FDCWD as usize, LINK.as_ptr() as usize, [b'0' + count, 0]);
    // SAFETY: both are C strings, since the last byte of `LINK` is never written.
    unsafe {
        let _ = sys::call(libc::SYS_unlinkat, [here, link]);
        if count > 0 {
            let _ = sys::call(libc::SYS_symlinkat, [digit.as_ptr() as usize, here, link]);
        }
    }
}

const _: () = assert!(cost::MAX_BRIEF_RUNS <= 9);
