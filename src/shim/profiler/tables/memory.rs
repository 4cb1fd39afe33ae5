//! The sampler's private memory.

use core::ptr::NonNull;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicPtr, AtomicU32};

use super::footprint;
use crate::shim::memory::discard;
use crate::shim::os::{sandbox, sys};

/// # Safety
/// All zeros is a valid value of the type.
pub unsafe trait Zeroable {}

// SAFETY: zero is an integer.
unsafe impl Zeroable for AtomicU32 {}
// SAFETY: zero is the null pointer.
unsafe impl<T> Zeroable for AtomicPtr<T> {}

/// Takes up memory only where it is written.
pub fn zeroed<T: Zeroable>(count: usize) -> Option<&'static [T]> {
    let start = map(count.checked_mul(size_of::<T>())?)?;
    // SAFETY: zeros are valid, and `release` forgets it.
    unsafe { footprint::note(start.addr().get(), count * size_of::<T>()) };
    // SAFETY: the mapping is new, zeroed and aligned to a page, and only `release` ends it.
    Some(unsafe { core::slice::from_raw_parts(start.cast().as_ptr(), count) })
}

/// A word that is zero in any child with memory of its own, from Linux 4.14 on.
pub fn wiped_on_fork() -> Option<&'static AtomicU32> {
    let word = zeroed::<AtomicU32>(1)?.first()?;
    let arguments = [word.as_ptr().addr(), size_of_val(word), libc::MADV_WIPEONFORK as usize];
    // SAFETY: the page holds only this word, for which zero is valid.
    sandbox::unless_filtered(|| unsafe { sys::call(libc::SYS_madvise, arguments) });
    Some(word)
}

pub fn keep<T>(value: T) -> Option<&'static T> {
    let place = map(size_of::<T>())?.cast();
    // SAFETY: the mapping is new, large enough, aligned to a page, and stays for ever.
    unsafe {
        place.write(value);
        Some(place.as_ref())
    }
}

fn map(bytes: usize) -> Option<NonNull<u8>> {
    let start = sys::map(0, bytes, sys::READ_WRITE, sys::ANONYMOUS | libc::MAP_NORESERVE);
    let start = start.ok()?;
    sandbox::unless_filtered(|| sys::advise(start..start + bytes, sys::Advice::DontDump));
    NonNull::new(start as *mut u8)
}

/// # Safety
/// The items came from [`zeroed`], and nothing refers to them.
pub unsafe fn release<T>(start: *mut T, count: usize) {
    footprint::forget(start.addr());
    // SAFETY: the caller vouches for the range.
    let _ = unsafe { sys::unmap(start.addr(), count * size_of::<T>()) };
}

/// # Safety
/// `words` is all that one call of [`zeroed`] returned.
pub unsafe fn zero(words: &[AtomicU32]) {
    if !discard::is_heeded()
        // SAFETY: the pages hold only these words, for which zero is valid.
        || unsafe { sys::discard(words.as_ptr().addr(), size_of_val(words)) }.is_err()
    {
        words.iter().for_each(|word| word.store(0, Relaxed));
    }
}

pub fn prefer_huge_pages<T>(items: &[T]) {
    let range = items.as_ptr_range();
    sandbox::unless_filtered(|| {
        sys::advise(range.start.addr()..range.end.addr(), sys::Advice::Huge)
    });
}
