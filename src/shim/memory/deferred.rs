//! Memory that could not be freed at once, because a stopped thread was in the way.

use core::ptr::null_mut;
use core::sync::atomic::AtomicPtr;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

pub struct Deferred(AtomicPtr<u8>);

impl Deferred {
    pub const fn new() -> Self {
        Self(AtomicPtr::new(null_mut()))
    }

    /// # Safety
    /// `block` is live, has room for a pointer, and is not used again.
    #[cold]
    pub unsafe fn push(&self, block: *mut u8) {
        let _ = self.0.fetch_update(Release, Relaxed, |first| {
            // SAFETY: passed on to the caller.
            unsafe { block.cast::<*mut u8>().write(first) };
            Some(block)
        });
    }

    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.0.load(Relaxed).is_null()
    }

    /// Each of these is the caller's to free.
    pub fn take(&self) -> impl Iterator<Item = *mut u8> + use<> {
        let mut next = self.0.swap(null_mut(), Acquire);
        core::iter::from_fn(move || {
            // SAFETY: `push` linked the blocks, and nobody else has this list.
            let after = unsafe { next.cast::<*mut u8>().as_ref() }?;
            Some(core::mem::replace(&mut next, *after))
        })
    }
}
