//! What the gate is built from. Its model check has loom's versions instead.

pub use core::sync::atomic::{AtomicUsize, Ordering};

/// A full fence, once the manager has made or outwaited one in this thread.
#[inline(always)]
pub fn light_fence() {
    core::sync::atomic::compiler_fence(Ordering::SeqCst);
}
