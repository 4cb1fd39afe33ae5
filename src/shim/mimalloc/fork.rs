//! mimalloc's own fork handlers, which the shim runs at the right moment.
//!
//! The one for the child is left out. It unlocks too, but then adopts the pages of the lost
//! threads, which the fork may have caught halfway through changing them.

use core::sync::atomic::AtomicPtr;
use core::sync::atomic::Ordering::Relaxed;

static HANDLERS: [AtomicPtr<()>; 2] = [const { AtomicPtr::new(core::ptr::null_mut()) }; 2];

#[derive(Clone, Copy)]
pub enum ForkHandler {
    Lock,
    Unlock,
}

impl ForkHandler {
    /// Keeps the handler that mimalloc passed to `pthread_atfork`.
    pub fn set(self, handler: Option<extern "C" fn()>) {
        HANDLERS[self as usize].store(handler.map_or(core::ptr::null_mut(), |it| it as _), Relaxed);
    }

    /// Does nothing before mimalloc has started.
    ///
    /// # Safety
    /// `Lock` is followed by `Unlock` in the same thread, on each side of a fork, and mimalloc does
    /// not start in between.
    pub unsafe fn run(self) {
        let handler = HANDLERS[self as usize].load(Relaxed);
        // SAFETY: the slot holds null or what `set` was given.
        let handler = unsafe { core::mem::transmute::<*mut (), Option<extern "C" fn()>>(handler) };
        if let Some(handler) = handler {
            handler();
        }
    }
}
