//! Starting a thread behind glibc's back, with a stack and local storage of its own.

use core::ffi::{c_int, c_void};
use core::ops::Range;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicU32, AtomicUsize};

use crate::protocol::filter::THREAD_FLAGS;
use crate::protocol::session::THREAD_NAME;
use crate::shim::memory::threads;
use crate::shim::mimalloc;
use crate::shim::os::{sys, thread};

const STACK_BYTES: usize = 64 << 10;
/// More than all of this library's thread-local variables, or what is read of a thread's header.
const MARGIN: usize = 4096;
/// The header's words that guard stacks and pointers. Before glibc 2.31, `clock_gettime` needs the
/// second to find the vDSO.
const GUARDS: Range<usize> = 5..7;

/// The address of a mapping that holds the stack and then the storage, or zero.
pub struct Stack(AtomicUsize);

impl Stack {
    /// Returns the thread's ID, which the kernel also keeps in `id` for as long as the thread runs.
    /// Only this library's thread-local variables exist in it, so of glibc it may use only the clock
    /// and the functions on bytes.
    ///
    /// # Safety
    /// No other thread is using the stack, or this function.
    pub unsafe fn spawn(&self, run: fn(), id: &'static AtomicU32) -> Option<u32> {
        // Variables lie below the thread pointer on x86-64, and above it on Arm.
        let distance = core::ptr::from_ref(thread::state()).addr().abs_diff(thread::pointer());
        let reach = (distance + MARGIN).next_multiple_of(MARGIN);
        if self.0.load(Relaxed) == 0 {
            let flags = sys::ANONYMOUS | libc::MAP_NORESERVE;
            self.0
                .store(sys::map(0, STACK_BYTES + 2 * reach, sys::READ_WRITE, flags).ok()?, Relaxed);
        }
        let top = self.0.load(Relaxed) + STACK_BYTES;
        let pointer = (top + reach) as *mut usize;
        let errno = sys::errno().get();
        // The thread inherits this mask, and so never takes a signal.
        let mask = sys::change_signal_mask(libc::SIG_SETMASK, u64::MAX);
        // SAFETY: the mapping is ours. On x86-64 a thread's header begins with its own address, and
        // has the guards.
        let result = unsafe {
            pointer.write(pointer.addr());
            if cfg!(target_arch = "x86_64") {
                let guards = (thread::pointer() as *const usize).add(GUARDS.start);
                pointer.add(GUARDS.start).copy_from_nonoverlapping(guards, GUARDS.len());
            }
            libc::clone(
                begin,
                top as _,
                THREAD_FLAGS,
                run as *mut c_void,
                id.as_ptr(),
                pointer,
                id.as_ptr(),
            )
        };
        sys::change_signal_mask(libc::SIG_SETMASK, mask);
        sys::errno().set(errno);
        u32::try_from(result).ok()
    }
}

extern "C" fn begin(run: *mut c_void) -> c_int {
    threads::begin_bare_thread();
    thread::state().memory.is_bare.set(true);
    // SAFETY: the loader has not filled in this thread's storage, and `spawn` passed a `fn()`.
    unsafe {
        let _ =
            sys::call(libc::SYS_prctl, [libc::PR_SET_NAME as usize, THREAD_NAME.as_ptr().addr()]);
        mimalloc::begin_bare_thread();
        core::mem::transmute::<*mut c_void, fn()>(run)();
    }
    0
}
