//! Checks that other code's `malloc` calls reach this library.
//!
//! macOS can load a library and still ignore its tuples, and says nothing when it does.

use core::hint::black_box;
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Relaxed;

use crate::shim::zone::heap;

static REACHED: AtomicBool = AtomicBool::new(false);
static FAILED: AtomicBool = AtomicBool::new(false);

/// Notes that a call has come through a tuple. It stores only once, since threads share the flag.
#[cfg(interposing)]
pub fn note_interposed_call() {
    if !REACHED.load(Relaxed) {
        REACHED.store(true, Relaxed);
    }
}

/// Call this while the gate is closed.
pub fn try_tuples() {
    // Our own calls are exempt from our tuples, but those that libc makes for us are not.
    // SAFETY: the text is a C string, and its copy is ours to free.
    unsafe { libc::free(black_box(libc::strdup(black_box(c"mishim".as_ptr()))).cast()) };
    FAILED.fetch_or(!REACHED.load(Relaxed), Relaxed);
}

/// Tries whether libSystem's own `malloc` now allocates from mimalloc.
pub fn try_default_zone() {
    // SAFETY: the block is ours to free.
    unsafe {
        let block = black_box(libc::malloc(16));
        FAILED.fetch_or(!heap::owns(block.cast()), Relaxed);
        libc::free(block);
    }
}

pub fn has_failed() -> bool {
    FAILED.load(Relaxed)
}
