//! CPython, if the process holds one: finding it, and reading the calling thread's frames.

mod frames;
mod interpreter;
mod layout;
mod lines;

use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicPtr, AtomicU64};

pub use frames::{Call, Frames, Text, wait_for_readers};
pub use interpreter::{Allocator, ArenaAllocator, Interpreter, evaluator_in};

use super::memory;
use super::unwind::Image;
use crate::protocol::profile::python::Gap;

static LATEST: AtomicPtr<Interpreter> = AtomicPtr::new(core::ptr::null_mut());
/// Whether [`LATEST`] has been seen since a library was last unloaded.
static IS_LOADED: AtomicBool = AtomicBool::new(false);
static GAPS: AtomicU64 = AtomicU64::new(0);

#[inline(always)]
pub fn interpreter() -> Option<&'static Interpreter> {
    if IS_LOADED.load(Acquire) { latest() } else { None }
}

/// For code that the interpreter itself has called, which shows that it is still loaded.
pub fn latest() -> Option<&'static Interpreter> {
    // SAFETY: the pointer is null or came from `memory::keep`, and an interpreter never changes.
    unsafe { LATEST.load(Acquire).as_ref() }
}

/// Looks for an interpreter in a module. Only the holder of the sampler's lock may call this.
///
/// # Safety
/// [`forget`] is called when the module is unloaded.
#[inline(never)]
pub unsafe fn look_in(image: &Image) {
    let Some(evaluator) = evaluator_in(&image.object()).filter(|_| interpreter().is_none()) else {
        return;
    };
    if !latest().is_some_and(|known| known.evaluates_at(evaluator.start)) {
        match Interpreter::read(image, evaluator).map(memory::keep) {
            Ok(Some(found)) => LATEST.store(core::ptr::from_ref(found).cast_mut(), Release),
            Ok(None) => return,
            Err(gap) => return note(gap),
        }
    }
    IS_LOADED.store(true, Release);
}

pub fn forget() {
    IS_LOADED.store(false, Release);
}

pub fn note(gap: Gap) {
    GAPS.fetch_or(gap as u64, Relaxed);
}

pub fn forget_gaps() {
    GAPS.store(0, Relaxed);
}

/// All that has been [noted](note) for this profile.
pub fn gaps() -> u64 {
    GAPS.load(Relaxed)
}
