//! The thread that faults pages in.
//!
//! It is a bare kernel thread that glibc knows nothing of. A pthread would make glibc lock every
//! stream and arena from then on, and would keep the process alive after `pthread_exit`. Having no
//! TLS of its own, it makes only direct system calls. It ends by itself when the heap stops growing.

use core::cell::UnsafeCell;
use core::ffi::{c_int, c_void};
use core::ops::Range;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use core::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize};

use crate::shim::memory::ranges::RANGE_BYTES;
use crate::shim::os::futex;
use crate::shim::os::sys::{self, Advice};

const IDLE_NANOSECONDS: i64 = 200_000_000;

/// The helper's ID. The kernel sets it at the start and clears it at the end.
static THREAD: AtomicU32 = AtomicU32::new(0);
/// The ID of the latest helper, which outlives [`THREAD`] by a moment.
static LATEST_THREAD: AtomicU32 = AtomicU32::new(0);
static STARTING: AtomicBool = AtomicBool::new(false);
/// Calls under way during which there must be no helper.
static HOLDS: AtomicU32 = AtomicU32::new(0);

/// Changes with every request, and wakes the helper.
static REQUESTS: AtomicU32 = AtomicU32::new(0);
static WANTED_START: AtomicUsize = AtomicUsize::new(0);
static WANTED_BYTES: AtomicUsize = AtomicUsize::new(0);

/// A [`Task`], or zero.
static PERIODIC_TASK: AtomicUsize = AtomicUsize::new(0);

/// Runs on the helper, and returns the nanoseconds until it should run again, if it should.
type Task = fn(Turn) -> Option<i64>;

/// Only the helper thread has one.
pub struct Turn {
    is_last: bool,
}

impl Turn {
    /// The helper is about to end, so the task must leave nothing that needs watching.
    pub fn is_last(&self) -> bool {
        self.is_last
    }
}

#[repr(align(16))]
struct Stack(UnsafeCell<[u8; 32 << 10]>);
// SAFETY: only the one helper that exists at a time uses it.
unsafe impl Sync for Stack {}
#[unsafe(link_section = ".bss.tables")]
static STACK: Stack = Stack(UnsafeCell::new([0; _]));

/// Has the range faulted in, in place of any earlier one.
pub fn request(range: Range<usize>) {
    if range.is_empty() || STARTING.swap(true, SeqCst) {
        return;
    }
    // The helper must never pair a new start with an old, longer length.
    WANTED_BYTES.store(0, SeqCst);
    WANTED_START.store(range.start, SeqCst);
    WANTED_BYTES.store(range.len(), SeqCst);
    if THREAD.load(Acquire) != 0 {
        wake();
    } else if HOLDS.load(SeqCst) == 0 && !spawn() {
        super::give_up();
    }
    STARTING.store(false, SeqCst);
}

/// Gives the helper something to do between requests. Call this only at load.
pub fn set_periodic_task(task: Task) {
    PERIODIC_TASK.store(task as usize, Relaxed);
}

pub fn start_periodic_task() {
    if STARTING.swap(true, SeqCst) {
        return;
    }
    if THREAD.load(Acquire) != 0 {
        wake();
    } else if HOLDS.load(SeqCst) == 0 {
        // What an earlier helper was asked for may have been freed since.
        WANTED_BYTES.store(0, SeqCst);
        spawn();
    }
    STARTING.store(false, SeqCst);
}

fn periodic_task() -> Option<Task> {
    // SAFETY: the word is a `Task` or zero, which is `None`.
    unsafe { core::mem::transmute(PERIODIC_TASK.load(Relaxed)) }
}

#[inline(always)]
fn may_exist() -> bool {
    super::is_enabled() || LATEST_THREAD.load(Relaxed) != 0 || periodic_task().is_some()
}

fn wake() {
    REQUESTS.fetch_add(1, Release);
    futex::wake_one(&REQUESTS);
}

fn spawn() -> bool {
    const FLAGS: c_int = libc::CLONE_VM
        | libc::CLONE_FS
        | libc::CLONE_FILES
        | libc::CLONE_SIGHAND
        | libc::CLONE_THREAD
        | libc::CLONE_SYSVSEM
        | libc::CLONE_PARENT_SETTID
        | libc::CLONE_CHILD_CLEARTID;
    let errno = sys::errno().get();
    // The helper inherits this mask, and so never takes a signal.
    let mask = sys::change_signal_mask(libc::SIG_SETMASK, u64::MAX);
    // SAFETY: no other helper is using the stack, since `THREAD` is zero and we hold `STARTING`.
    let thread = unsafe {
        let (top, id) = (STACK.0.get().add(1).cast(), THREAD.as_ptr());
        libc::clone(
            work,
            top,
            FLAGS,
            core::ptr::null_mut(),
            id,
            core::ptr::null_mut::<c_void>(),
            id,
        )
    };
    sys::change_signal_mask(libc::SIG_SETMASK, mask);
    sys::errno().set(errno);
    LATEST_THREAD.store(thread.max(0) as u32, Release);
    thread > 0
}

extern "C" fn work(_: *mut c_void) -> c_int {
    let mut done = 0..0;
    while HOLDS.load(SeqCst) == 0 {
        let seen = REQUESTS.load(Acquire);
        let (start, bytes) = (WANTED_START.load(SeqCst), WANTED_BYTES.load(SeqCst));
        let bytes = if WANTED_START.load(SeqCst) == start { bytes } else { continue };
        if !(done.start..=done.end).contains(&start) {
            done = start..start;
        }
        if done.end >= start + bytes {
            if wait_for_request(seen) { continue } else { break }
        }
        // One page a call, because the call holds a lock that the program's own mappings need.
        let page = done.end..done.end + RANGE_BYTES;
        done.end = page.end;
        match sys::advise(page.clone(), Advice::Populate) {
            Ok(()) => super::note_faulted(page.len()),
            Err(_) => {
                super::give_up();
                break;
            }
        }
    }
    let _ = periodic_task().and_then(|task| task(Turn { is_last: true }));
    0
}

/// Returns false if none came in time.
fn wait_for_request(seen: u32) -> bool {
    let pause = periodic_task().and_then(|task| task(Turn { is_last: false }));
    HOLDS.load(SeqCst) != 0
        || futex::sleep_at_most(&REQUESTS, seen, pause.unwrap_or(IDLE_NANOSECONDS))
        || pause.is_some()
}

/// Runs a call that changes credentials, namespaces or the sandbox. Those belong to each thread,
/// so the helper would keep the old ones, and some such calls fail if a second thread exists.
#[inline(always)]
pub fn without_helper<T>(call: impl FnOnce() -> T) -> T {
    if !may_exist() {
        return call();
    }
    HOLDS.fetch_add(1, SeqCst);
    join();
    let result = call();
    HOLDS.fetch_sub(1, SeqCst);
    result
}

#[cold]
fn join() {
    // Bounded, because a signal handler could be waiting here for its own thread.
    for _ in (0..10_000).take_while(|_| STARTING.load(SeqCst)) {
        futex::pause();
    }
    let thread = LATEST_THREAD.load(Acquire);
    if thread == 0 {
        return;
    }
    wake();
    // The kernel clears `THREAD` a moment before it takes the thread off the process's list. No
    // filter forbids these calls: installing one comes through here first.
    let exists = || {
        // SAFETY: signal 0 only asks whether the thread exists.
        unsafe { sys::call(libc::SYS_tgkill, [sys::process_id() as usize, thread as usize, 0]) }
            .is_ok()
    };
    // A child that was cloned without fork handlers has the word but not the thread.
    while THREAD.load(Acquire) != 0 && exists() {
        futex::pause();
    }
    // Bounded, because by now the ID could be that of one of the program's own threads.
    for _ in (0..1000).take_while(|_| exists()) {
        futex::pause();
    }
    futex::pause();
    // A child of `vfork` cannot see its parent's helper, which the parent must still wait for.
    if THREAD.load(Acquire) == 0 {
        LATEST_THREAD.store(0, Release);
    }
}

pub fn after_fork_in_child() {
    if may_exist() {
        for state in [&THREAD, &LATEST_THREAD, &HOLDS] {
            state.store(0, Relaxed);
        }
        STARTING.store(false, Relaxed);
    }
}
