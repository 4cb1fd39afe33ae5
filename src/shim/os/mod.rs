//! The operating system, reached without allocating and without the program's own wrappers.

pub mod environment;
pub mod text;
pub mod thread_state;

#[cfg(target_os = "linux")]
mod linux;
#[cfg(target_os = "linux")]
pub use linux::{
    control_group, futex, membarrier, mutex, populate, sandbox, signals, spare_stack, sys, thread,
    vfork,
};

#[cfg(target_os = "macos")]
mod macos;
#[cfg(target_os = "macos")]
pub use macos::{sandbox, sys, thread};

/// Keeps the branch that calls this out of a fast path's line.
#[cfg(target_os = "linux")]
#[cold]
#[inline(always)]
pub fn unlikely() {}

/// Stores only a change, so that the threads which read the flag keep their copies of its cache line.
#[cfg(target_os = "linux")]
pub fn set_flag(flag: &core::sync::atomic::AtomicBool, value: bool) {
    use core::sync::atomic::Ordering::Relaxed;
    if flag.load(Relaxed) != value {
        flag.store(value, Relaxed);
    }
}

/// Starts to load a cache line, if the address is mapped.
#[cfg(target_os = "linux")]
#[inline(always)]
pub fn prefetch(_address: *const u8) {
    // SAFETY: it cannot fault.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        core::arch::x86_64::_mm_prefetch(_address.cast(), core::arch::x86_64::_MM_HINT_T0)
    };
}
