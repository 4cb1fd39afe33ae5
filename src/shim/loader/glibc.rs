//! What the shim asks of glibc itself, past any wrapper of the program's.

use core::ffi::{c_int, c_void};
use core::ptr;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicU8, AtomicUsize};

use once_cell::race::{OnceBool, OnceRef};

use super::function::{Function, functions};
use crate::shim::os::thread;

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

pub fn coarse_milliseconds() -> usize {
    let now = coarse_time();
    now.tv_sec as usize * 1000 + now.tv_nsec as usize / 1_000_000
}

/// Has `handler` run when the calling thread exits the process, before any `atexit` handler. libc
/// allocates a note of it now, and frees that just after the call. glibc 2.17 cannot.
pub fn before_exit_handlers(handler: extern "C" fn(*mut c_void)) {
    functions! {
        REGISTER = c"__cxa_thread_atexit_impl"(extern "C" fn(*mut c_void), *mut c_void, *const c_void) -> c_int;
    }
    if let Some(register) = REGISTER.glibc() {
        // SAFETY: the owner is any address in this library, which is never unloaded.
        unsafe { register(handler, ptr::null_mut(), handler as *const c_void) };
    }
}

/// A byte that is not zero while glibc has never started a second thread. Before version 2.32 it
/// is always zero.
pub fn single_threaded_flag() -> &'static AtomicU8 {
    static UNKNOWN: AtomicU8 = AtomicU8::new(0);
    // SAFETY: the look-up only yields an address, and this variable is one byte.
    static FLAG: Function<&AtomicU8> = unsafe { Function::new(c"__libc_single_threaded") };
    // A look-up that fails would be repeated at every call.
    static ANSWER: OnceRef<AtomicU8> = OnceRef::new();
    ANSWER.get_or_init(|| FLAG.glibc().unwrap_or(&UNKNOWN))
}

pub fn is_single_threaded() -> bool {
    // SAFETY: it is never called.
    static SINCE_2_36: Function<extern "C" fn()> = unsafe { Function::new(c"arc4random") };
    static IS_OLDER: OnceBool = OnceBool::new();
    // Before then, glibc's own flag stays zero if the program has a copy of it, as C++ programs do.
    single_threaded_flag().load(Relaxed) != 0
        || IS_OLDER.get_or_init(|| SINCE_2_36.glibc().is_none()) && is_single_threaded_before_2_36()
}

/// Those versions keep `multiple_threads` in each thread's header, at a fixed place on x86-64.
fn is_single_threaded_before_2_36() -> bool {
    const MULTIPLE_THREADS: usize = 0x18;
    let flag = thread::pointer().wrapping_add(MULTIPLE_THREADS) as *const i32;
    // SAFETY: on x86-64 the thread pointer is the address of that header.
    cfg!(target_arch = "x86_64") && unsafe { flag.read_volatile() } == 0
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
