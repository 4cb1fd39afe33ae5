//! Each thread's state, which only counting needs.
//!
//! dyld allocates thread-local variables with `malloc` on first use, so the state hangs on a
//! pthread key. It comes from a zone of Apple's that is used directly, past every tuple.

use core::cell::Cell;
use core::ffi::c_void;
use core::ptr::null_mut;
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;

use once_cell::race::OnceRef;

use crate::shim::os::thread_state::Counters;

/// `PTHREAD_DESTRUCTOR_ITERATIONS`.
const DESTRUCTOR_ROUNDS: u8 = 4;

/// All zeros in a new thread.
pub struct State {
    pub counters: Counters,
    destructor_rounds: Cell<u8>,
}

static KEY: AtomicU64 = AtomicU64::new(0);
/// Empty until the key exists.
static HOOKS: OnceRef<Hooks> = OnceRef::new();

pub struct Hooks {
    /// Like `calloc`, from a zone that is not ours.
    pub allocate_zeroed: fn(usize) -> *mut u8,
    pub on_exit: fn(),
}

/// Call this at load. Returns whether threads can have state.
///
/// # Safety
/// `allocate_zeroed` returns null, or that many zeros which `free` can release.
pub unsafe fn prepare(hooks: &'static Hooks) -> bool {
    let mut key = 0;
    // SAFETY: `key` is writable, and the library is never unloaded.
    if unsafe { libc::pthread_key_create(&mut key, Some(at_thread_exit)) } == 0 {
        KEY.store(key, Relaxed);
        let _ = HOOKS.set(hooks);
        // SAFETY: likewise.
        unsafe { libc::pthread_atfork(Some(before_fork), None, None) };
    }
    has_state()
}

/// The child's counters need state while Apple's zone, which it comes from, is still locked.
extern "C" fn before_fork() {
    has_state();
}

/// Like [`has_state`], but never allocates.
pub fn has_state_already() -> bool {
    // SAFETY: the key exists once there are hooks.
    HOOKS.get().is_some() && !unsafe { libc::pthread_getspecific(KEY.load(Relaxed)) }.is_null()
}

/// Gives the calling thread its state if need be, and returns whether that worked.
pub fn has_state() -> bool {
    find().is_some()
}

/// Call this only after [`has_state`] has said yes in the same thread.
pub fn state() -> &'static State {
    // SAFETY: abort has no preconditions.
    find().unwrap_or_else(|| unsafe { libc::abort() })
}

#[inline]
fn find() -> Option<&'static State> {
    let hooks = HOOKS.get()?;
    // SAFETY: the key exists and holds null or a `State`, for which zeros are valid. That lasts as
    // long as the thread runs code, and its cells keep the reference from leaving the thread.
    unsafe {
        let mut state = libc::pthread_getspecific(KEY.load(Relaxed));
        if state.is_null() {
            state = (hooks.allocate_zeroed)(size_of::<State>()).cast();
            libc::pthread_setspecific(KEY.load(Relaxed), state);
        }
        state.cast::<State>().as_ref()
    }
}

/// A thread that has state is watched already.
pub fn watch_exit() {}

/// Other keys' destructors free blocks after this one, so the state stays until the last round.
unsafe extern "C" fn at_thread_exit(value: *mut c_void) {
    // SAFETY: the key exists, and `value` is this thread's state, which nothing else refers to.
    unsafe {
        libc::pthread_setspecific(KEY.load(Relaxed), value);
        HOOKS.get().inspect(|hooks| (hooks.on_exit)());
        let rounds = &state().destructor_rounds;
        rounds.set(rounds.get() + 1);
        if rounds.get() == DESTRUCTOR_ROUNDS {
            libc::pthread_setspecific(KEY.load(Relaxed), null_mut());
            libc::free(value);
        }
    }
}
