//! The shim's thread-local state, and notice of a thread's end.
//!
//! `thread_local!` can call `malloc`, so the state is a block of static TLS reached from assembly.

use core::arch::{asm, global_asm};
use core::cell::Cell;
use core::ffi::{c_int, c_void};
use core::num::NonZeroUsize;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

use once_cell::race::{OnceNonZeroUsize, OnceRef};

use crate::shim::os::thread_state::{Counters, Memory, Sampler};

/// All zeros in a new thread.
#[repr(C)]
pub struct State {
    pub counters: Counters,
    pub sampler: Sampler,
    pub memory: Memory,
    /// The latest block that it freed past the fast path, which may be in use again.
    pub latest_freed: Cell<usize>,
    /// Whether the fork that this thread is in has taken the heap's locks.
    pub locked_for_fork: Cell<bool>,
    /// mimalloc's `errno`, which keeps it away from the program's.
    pub mimalloc_errno: Cell<c_int>,
    is_setting_key: Cell<bool>,
}

global_asm!(
    ".section .tbss.mishim_thread,\"awT\",%nobits",
    ".globl mishim_thread",
    ".hidden mishim_thread",
    ".type mishim_thread,%tls_object",
    ".balign {alignment}",
    "mishim_thread: .zero {size}",
    ".text",
    alignment = const align_of::<State>(),
    size = const size_of::<State>(),
);

/// How far an initial-exec variable lies from the thread pointer.
macro_rules! offset_of_local {
    ($symbol:literal) => {{
        let offset: usize;
        // SAFETY: this only reads the variable's offset, which the loader put in our GOT.
        unsafe {
            #[cfg(target_arch = "x86_64")]
            core::arch::asm!(concat!("mov {}, qword ptr [rip + ", $symbol, "@GOTTPOFF]"),
                out(reg) offset, options(pure, nomem, nostack, preserves_flags));
            #[cfg(target_arch = "aarch64")]
            core::arch::asm!(concat!("adrp {0}, :gottprel:", $symbol),
                concat!("ldr {0}, [{0}, #:gottprel_lo12:", $symbol, "]"),
                out(reg) offset, options(pure, nomem, nostack, preserves_flags));
        }
        offset
    }};
}
pub(crate) use offset_of_local;

/// # Safety
/// `offset` is that of a thread-local word.
#[inline(always)]
pub unsafe fn read_local(offset: usize) -> usize {
    // SAFETY: passed on to the caller.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        let word;
        asm!("mov {}, qword ptr fs:[{}]", lateout(reg) word, in(reg) offset, options(pure, readonly, nostack, preserves_flags));
        word
    }
    // SAFETY: passed on to the caller.
    #[cfg(not(target_arch = "x86_64"))]
    unsafe {
        *(pointer().wrapping_add(offset) as *const usize)
    }
}

/// The thread pointer, which is also mimalloc's name for the thread.
#[inline(always)]
pub fn pointer() -> usize {
    let pointer;
    // SAFETY: the ABI keeps the thread pointer there.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        asm!("mov {}, qword ptr fs:[0]", out(reg) pointer, options(pure, nomem, nostack, preserves_flags));
        #[cfg(target_arch = "aarch64")]
        asm!("mrs {}, tpidr_el0", out(reg) pointer, options(pure, nomem, nostack, preserves_flags));
    }
    pointer
}

/// Whether `candidate` is the thread pointer. On x86-64 that takes one instruction, not two.
#[inline(always)]
pub fn has_pointer(candidate: usize) -> bool {
    // SAFETY: the ABI keeps the thread pointer there.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        asm!("cmp {}, qword ptr fs:[0]", "jne {}", in(reg) candidate, label { return false },
            options(nomem, nostack));
    }
    cfg!(target_arch = "x86_64") || candidate == pointer()
}

#[inline(always)]
pub fn state() -> &'static State {
    let state = pointer().wrapping_add(offset_of_local!("mishim_thread")) as *const State;
    // SAFETY: the block has the size of a `State`, for which zeros are valid. It lives as long as
    // the thread, and its cells keep the reference from leaving the thread.
    unsafe { &*state }
}

type ExitHandler = unsafe extern "C" fn(*mut c_void);
pub type CreateKey = unsafe extern "C" fn(*mut libc::pthread_key_t, ExitHandler) -> c_int;
pub type SetKey = unsafe extern "C" fn(libc::pthread_key_t, *const c_void) -> c_int;
pub type KeyFunctions = (CreateKey, SetKey);

pub struct ExitHooks {
    pub handler: ExitHandler,
    pub find_keys: fn() -> Option<KeyFunctions>,
}

static HOOKS: OnceRef<ExitHooks> = OnceRef::new();
static FIRST_THREAD: AtomicUsize = AtomicUsize::new(0);
/// One more than the key.
static KEY: OnceNonZeroUsize = OnceNonZeroUsize::new();
/// Stored before the key.
static SET_KEY: AtomicUsize = AtomicUsize::new(0);

/// Call this at load, while the first 32 keys are free: setting a later key makes glibc allocate.
pub fn on_exit(hooks: &'static ExitHooks) {
    FIRST_THREAD.store(pointer(), Relaxed);
    let _ = HOOKS.set(hooks);
    create_key();
}

/// Threads that race here each take a key, and all use the first.
#[cold]
fn create_key() -> Option<NonZeroUsize> {
    let hooks = HOOKS.get()?;
    let (create, set) = (hooks.find_keys)()?;
    let mut key = 0;
    // SAFETY: `key` is writable, and the library is never unloaded.
    if unsafe { create(&mut key, hooks.handler) } == 0 {
        SET_KEY.store(set as usize, Relaxed);
        let _ = KEY.set(NonZeroUsize::MIN.saturating_add(key as usize));
    }
    KEY.get()
}

/// Has the handler run when the calling thread ends.
pub fn watch_exit() {
    // Setting a late key allocates, and that comes here again.
    if state().is_setting_key.replace(true) {
        return;
    }
    // Before glibc 2.34, threads and their keys can arrive with a plugin.
    let late_key = || (pointer() != FIRST_THREAD.load(Relaxed)).then(create_key)?;
    if let Some(key) = KEY.get().or_else(late_key) {
        // SAFETY: the key exists, so `SET_KEY` is its function. glibc only tests the value for null.
        unsafe {
            let set = core::mem::transmute::<usize, SetKey>(SET_KEY.load(Relaxed));
            set(key.get() as u32 - 1, core::ptr::dangling());
        }
    }
    state().is_setting_key.set(false);
}
