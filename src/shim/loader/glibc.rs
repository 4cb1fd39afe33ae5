//! What the shim asks of glibc itself, past any wrapper of the program's.

use core::ffi::{c_int, c_void};
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicU8, AtomicUsize};

use super::function::{Function, functions};

pub type ForkHandler = Option<unsafe extern "C" fn()>;

functions! {
    CLOCK_GETTIME = c"clock_gettime"(libc::clockid_t, *mut libc::timespec) -> c_int;
    pub REGISTER_ATFORK = c"__register_atfork"(ForkHandler, ForkHandler, ForkHandler, *mut c_void) -> c_int;
}

/// A clock that the vDSO serves without a system call.
pub fn coarse_time() -> libc::timespec {
    let mut now = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    if let Some(clock_gettime) = CLOCK_GETTIME.glibc() {
        // SAFETY: `now` is writable, and the clock exists, so errno stays as it is.
        unsafe { clock_gettime(libc::CLOCK_MONOTONIC_COARSE, &mut now) };
    }
    now
}

/// Has `handler` run when the calling thread exits the process, before any `atexit` handler. libc
/// allocates a note of it now, and frees that just after the call. glibc 2.17 cannot.
pub fn before_exit_handlers(handler: extern "C" fn(*mut c_void)) {
    functions! {
        REGISTER = c"__cxa_thread_atexit_impl"(extern "C" fn(*mut c_void), *mut c_void, *const c_void) -> c_int;
    }
    if let Some(register) = REGISTER.glibc() {
        // SAFETY: the owner is any address in this library, which is never unloaded.
        unsafe { register(handler, core::ptr::null_mut(), handler as *const c_void) };
    }
}

/// A byte that is not zero while glibc has never started a second thread. Before version 2.32 it
/// is always zero.
pub fn single_threaded_flag() -> &'static AtomicU8 {
    static UNKNOWN: AtomicU8 = AtomicU8::new(0);
    // SAFETY: the look-up only yields an address, and this variable is one byte.
    static FLAG: Function<&AtomicU8> = unsafe { Function::new(c"__libc_single_threaded") };
    FLAG.glibc().unwrap_or(&UNKNOWN)
}

pub fn is_single_threaded() -> bool {
    single_threaded_flag().load(Relaxed) != 0
}

/// The end of the main heap, or zero if that is not known.
pub fn program_break() -> usize {
    // SAFETY: the look-up only yields an address, and this variable is a pointer.
    static BREAK: Function<&AtomicUsize> = unsafe { Function::new(c"__curbrk") };
    BREAK.glibc().map_or(0, |end| end.load(Relaxed))
}

/// The start of the mapping that glibc has made for this block alone, if it has.
///
/// # Safety
/// `block` is a live block of glibc's.
pub unsafe fn own_mapping_start(block: *mut u8) -> Option<usize> {
    const IS_MAPPED: usize = 2;
    let header = block.wrapping_sub(16);
    // SAFETY: two words precede each block: the padding before them if it is mapped, and its size
    // with flags. Both have kept their meaning since glibc 2.3.
    let [padding, size] = unsafe { header.cast::<[usize; 2]>().read() };
    (size & IS_MAPPED != 0).then(|| header.addr().wrapping_sub(padding & !15))
}
