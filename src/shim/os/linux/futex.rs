//! Waiting, and probing memory, with the one call for both that every seccomp filter must allow.

use core::sync::atomic::AtomicU32;

use libc::{FUTEX_PRIVATE_FLAG, FUTEX_WAIT, FUTEX_WAKE};

use crate::shim::os::sys;

pub fn sleep_while(word: &AtomicU32, value: u32) {
    let _ = futex(word.as_ptr().addr(), FUTEX_WAIT, value, None);
}

/// Returns false if the time ran out.
pub fn sleep_at_most(word: &AtomicU32, value: u32, nanoseconds: i64) -> bool {
    let (tv_sec, tv_nsec) = (nanoseconds / 1_000_000_000, nanoseconds % 1_000_000_000);
    let timeout = libc::timespec { tv_sec, tv_nsec };
    futex(word.as_ptr().addr(), FUTEX_WAIT, value, Some(&timeout)) != Err(libc::ETIMEDOUT)
}

/// Waits for 50 microseconds.
pub fn pause() {
    sleep_at_most(&AtomicU32::new(0), 0, 50_000);
}

pub fn wake_one(word: &AtomicU32) {
    let _ = futex(word.as_ptr().addr(), FUTEX_WAKE, 1, None);
}

/// Like [`sleep_at_most`], for a word that another process changes.
pub fn sleep_on_shared(word: &AtomicU32, value: u32, nanoseconds: i64) -> bool {
    let timeout = libc::timespec { tv_sec: 0, tv_nsec: nanoseconds };
    shared_futex(word.as_ptr().addr(), FUTEX_WAIT, value, Some(&timeout)) != Err(libc::ETIMEDOUT)
}

pub fn wake_one_on_shared(word: &AtomicU32) {
    let _ = shared_futex(word.as_ptr().addr(), FUTEX_WAKE, 1, None);
}

/// Has the kernel read the word at `address`, which gives an error where we would get a signal.
pub fn can_read(address: usize) -> bool {
    const UNLIKELY: u32 = 0x9d3c_71e5;
    compare(address & !3, UNLIKELY).is_some()
}

/// Like [`can_read`], for a range.
pub fn can_read_all(start: usize, length: usize) -> bool {
    const SMALLEST_PAGE: usize = 4096;
    let pages = |end| (start & !(SMALLEST_PAGE - 1)..end).step_by(SMALLEST_PAGE);
    start.checked_add(length).is_some_and(|end| pages(end).all(can_read))
}

/// Whether there is an aligned word at `address` with this value. It cannot fault.
pub fn holds(address: usize, value: u32) -> bool {
    compare(address, value) == Some(true)
}

/// Whether there is an aligned word at `address` with another value. It cannot fault, and unlike
/// [`holds`] it sets no timer.
pub fn differs(address: usize, value: u32) -> bool {
    compare_at_once(address, value) == Err(libc::EAGAIN)
}

/// Like [`holds`], without the timer.
pub fn equals(address: usize, value: u32) -> bool {
    compare_at_once(address, value).is_ok()
}

fn compare_at_once(address: usize, value: u32) -> sys::Result<usize> {
    let (operation, nobody) = (libc::FUTEX_CMP_REQUEUE | FUTEX_PRIVATE_FLAG, 0u32);
    let arguments = [address, operation as usize, 0, 0, &raw const nobody as usize, value as usize];
    // SAFETY: this wakes and moves no waiter, and the kernel checks the addresses.
    unsafe { sys::call(libc::SYS_futex, arguments) }
}

fn compare(address: usize, value: u32) -> Option<bool> {
    let at_once = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    match futex(address, FUTEX_WAIT, value, Some(&at_once)) {
        Ok(_) | Err(libc::ETIMEDOUT | libc::EINTR) => Some(true),
        Err(libc::EAGAIN) => Some(false),
        Err(_) => None,
    }
}

fn futex(
    address: usize,
    operation: i32,
    value: u32,
    timeout: Option<&libc::timespec>,
) -> sys::Result<usize> {
    shared_futex(address, operation | FUTEX_PRIVATE_FLAG, value, timeout)
}

fn shared_futex(
    address: usize,
    operation: i32,
    value: u32,
    timeout: Option<&libc::timespec>,
) -> sys::Result<usize> {
    let timeout = timeout.map_or(0, |timeout| core::ptr::from_ref(timeout).expose_provenance());
    // SAFETY: waiting and waking write nothing, and the kernel checks the addresses.
    unsafe { sys::call(libc::SYS_futex, [address, operation as usize, value as usize, timeout]) }
}
