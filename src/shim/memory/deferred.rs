//! Blocks whose threads could not have their heaps when they freed them; see [`super::threads::Call`].

use core::ptr::null_mut;
use core::sync::atomic::AtomicPtr;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::accounts;

static FIRST: AtomicPtr<u8> = AtomicPtr::new(null_mut());

/// # Safety
/// `block` is a live block of mimalloc's, and is not used again.
#[cold]
pub unsafe fn push(block: *mut u8) {
    let _ = FIRST.fetch_update(Release, Relaxed, |first| {
        // SAFETY: every block has room for a pointer.
        unsafe { block.cast::<*mut u8>().write(first) };
        Some(block)
    });
    accounts::set_due(true);
}

pub fn are_waiting() -> bool {
    !FIRST.load(Relaxed).is_null()
}

/// Each of these is the caller's to free.
pub fn take() -> impl Iterator<Item = *mut u8> {
    let mut next = FIRST.swap(null_mut(), Acquire);
    core::iter::from_fn(move || {
        // SAFETY: `push` linked the blocks, and nobody else has this list.
        let after = unsafe { next.cast::<*mut u8>().as_ref() }?;
        Some(core::mem::replace(&mut next, *after))
    })
}
