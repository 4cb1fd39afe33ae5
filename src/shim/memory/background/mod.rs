//! The background thread: whether there may be one, and its life.
//!
//! It is a bare kernel thread that glibc knows nothing of. A pthread would make glibc lock every
//! stream from then on, would keep the process alive after `pthread_exit`, and could not be started
//! from `free`, which glibc calls while it holds the lock on its threads' stacks.

mod confine;
mod thread;

use core::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use core::sync::atomic::{AtomicBool, AtomicU8, AtomicU32, AtomicUsize};

use super::accounts::WISHES;
use super::{observer, transparent};
use crate::protocol::settings::BackgroundThread;
use crate::shim::loader::{glibc, hooks};
use crate::shim::os::{futex, sandbox, sys, vfork};
use crate::shim::session::record;

/// The thread's work, which is told whether this turn is its last. Returns the nanoseconds until
/// the next, if there is more to do.
pub type Work = fn(bool) -> Option<i64>;

const NONE: u8 = 0;
const STARTING: u8 = 1;
const RUNNING: u8 = 2;
/// Running, and it must take another turn before it ends.
const WANTED: u8 = 3;

/// After a refusal, and between checks that the thread still exists.
const RETRY_MILLISECONDS: usize = 1000;

struct State {
    /// A [`BackgroundThread`].
    setting: AtomicU8,
    phase: AtomicU8,
    must_confine: AtomicBool,
    /// The thread's ID. The kernel sets it at the start and clears it at the end.
    id: AtomicU32,
    /// The ID of the latest thread, which outlives `id` by a moment.
    latest_id: AtomicU32,
    /// Calls under way during which there must be no thread.
    holds: AtomicU32,
    /// Changes to wake the thread.
    alarm: AtomicU32,
    /// Set once a new thread is harmless.
    is_ready: AtomicU32,
    refused_at: AtomicUsize,
    checked_at: AtomicUsize,
    work: AtomicUsize,
    stack: thread::Stack,
}

// SAFETY: zeros are valid atomics.
static STATE: State = unsafe { core::mem::zeroed() };

const _: () = assert!(BackgroundThread::Auto as u8 == 0);

/// Call this only at load.
pub fn choose(setting: BackgroundThread) {
    STATE.setting.store(setting as u8, Relaxed);
    // A signal handler could start it just as the only other thread is taking a lock.
    if setting == BackgroundThread::On {
        WISHES.may_have_bare_thread.store(true, Relaxed);
    }
}

fn is_set_to(setting: BackgroundThread) -> bool {
    STATE.setting.load(Relaxed) == setting as u8
}

/// False if it is certain that no thread would start now.
#[inline(always)]
pub fn is_allowed() -> bool {
    is_set_to(BackgroundThread::On)
        || is_set_to(BackgroundThread::Auto) && !glibc::is_single_threaded()
}

pub fn is_running() -> bool {
    STATE.phase.load(SeqCst) >= RUNNING
}

/// Returns whether the thread will take a turn that sees all that has happened so far. It is started
/// if need be, but not woken.
pub fn ensure(work: Work, now: usize) -> bool {
    if STATE.phase.load(Relaxed) != NONE
        && now.wrapping_sub(STATE.checked_at.load(Relaxed)) > RETRY_MILLISECONDS
    {
        STATE.checked_at.store(now, Relaxed);
        forget_if_lost();
    }
    match STATE.phase.compare_exchange(RUNNING, WANTED, SeqCst, SeqCst) {
        Ok(_) | Err(WANTED) => STATE.holds.load(SeqCst) == 0,
        Err(NONE)
            if is_allowed()
                && now.wrapping_sub(STATE.refused_at.load(Relaxed)) > RETRY_MILLISECONDS =>
        {
            STATE.phase.compare_exchange(NONE, STARTING, SeqCst, SeqCst).is_ok() && start(work, now)
        }
        // The starter looks at the accounts afterwards, should it fail.
        Err(phase) => phase == STARTING,
    }
}

pub fn wake() {
    STATE.alarm.fetch_add(1, SeqCst);
    futex::wake_one(&STATE.alarm);
}

#[cold]
#[inline(never)]
fn start(work: Work, now: usize) -> bool {
    let spawn = || {
        let needed = [libc::SYS_clone, libc::SYS_tgkill, libc::SYS_geteuid];
        needed.iter().all(|&number| sys::allows(number, &[])).then_some(())?;
        hooks::on_madvise().is_none().then_some(())?;
        // The last one may still be on its way out.
        wait_for_end();
        (STATE.id.load(Acquire) == 0).then_some(())?;
        // glibc does not notice that its threads have ended, or were lost in a fork. Asking also
        // looks its flag up, which the new thread could not do.
        let is_alone = glibc::is_single_threaded() || sandbox::status_has(b"Threads:\t1");
        (!is_alone || is_set_to(BackgroundThread::On) || observer::is_set()).then_some(())?;
        // A filter of its own would keep the program from giving one to all its threads at once.
        let must_confine = is_alone || !sandbox::status_has(b"CapPrm:\t0000000000000000");
        STATE.must_confine.store(must_confine, Relaxed);
        // Both answers are read from files and then kept, and a confined thread can open none.
        sandbox::has_unknown_filter();
        transparent::are_available();
        STATE.work.store(work as usize, Relaxed);
        STATE.is_ready.store(0, Relaxed);
        // glibc's manual allows it to call the process single-threaded again once its threads have ended.
        WISHES.may_have_bare_thread.store(true, Relaxed);
        // SAFETY: no other thread is using the stack, since the ID is zero and we are the starter.
        let id = unsafe { STATE.stack.spawn(run, &STATE.id) }?;
        STATE.latest_id.store(id, SeqCst);
        // The program's next step may be to drop its privileges, with no other thread to think of.
        while is_alone && STATE.is_ready.load(Acquire) == 0 && STATE.id.load(Acquire) != 0 {
            futex::sleep_at_most(&STATE.is_ready, 0, 1_000_000);
        }
        Some(())
    };
    let is_held = STATE.holds.load(SeqCst) != 0 || vfork::is_child();
    let is_started = !is_held && sandbox::unless_filtered(spawn).flatten().is_some();
    if is_started {
        STATE.checked_at.store(now, Relaxed);
        record::ran_thread();
    } else if !is_held {
        STATE.refused_at.store(now, Relaxed);
    }
    STATE.phase.store(if is_started { WANTED } else { NONE }, SeqCst);
    is_started
}

fn run() {
    // SAFETY: the starter has stored a `Work`.
    let work = unsafe { core::mem::transmute::<usize, Work>(STATE.work.load(Relaxed)) };
    observer::tell(|it| (it.thread_began)());
    // Without a filter it may still serve a process that has no privilege to drop.
    let is_harmless =
        !STATE.must_confine.load(Relaxed) || confine::this_thread() || !confine::is_root();
    STATE.is_ready.store(1, Release);
    futex::wake_one(&STATE.is_ready);
    while STATE.phase.load(SeqCst) == STARTING {
        futex::pause();
    }
    while let alarm = STATE.alarm.load(SeqCst)
        && is_harmless
        && STATE.holds.load(SeqCst) == 0
        && hooks::on_madvise().is_none()
    {
        STATE.phase.store(RUNNING, SeqCst);
        match work(false) {
            Some(0) => {}
            Some(nanoseconds) => _ = futex::sleep_at_most(&STATE.alarm, alarm, nanoseconds),
            None if STATE.phase.compare_exchange(RUNNING, NONE, SeqCst, SeqCst).is_ok() => {
                work(true);
                return;
            }
            None => {}
        }
    }
    if !is_harmless {
        choose(BackgroundThread::Off);
    }
    STATE.phase.store(NONE, SeqCst);
    work(true);
}

fn exists(id: u32) -> bool {
    // SAFETY: signal 0 only asks whether the thread exists.
    unsafe { sys::call(libc::SYS_tgkill, [sys::process_id() as usize, id as usize, 0]) }.is_ok()
}

/// A child that was cloned without fork handlers has the state but not the thread.
#[cold]
fn forget_if_lost() {
    let id = STATE.id.load(Acquire);
    let is_lost = || !vfork::is_child() && !exists(id) && STATE.id.load(Acquire) == id;
    if id != 0 && is_running() && sandbox::unless_filtered(is_lost) == Some(true) {
        after_fork_in_child();
    }
}

/// Waits for the latest thread, which has been told to end. No filter forbids these calls:
/// installing one comes through here first.
fn wait_for_end() {
    let id = STATE.latest_id.load(SeqCst);
    if id == 0 {
        return;
    }
    while STATE.id.load(Acquire) == id && exists(id) {
        futex::pause();
    }
    // The kernel clears the ID a moment before it takes the thread off the process's list. Bounded,
    // because by now the ID could be that of one of the program's own threads.
    for _ in (0..1000).take_while(|_| exists(id)) {
        futex::pause();
    }
    let _ = STATE.id.compare_exchange(id, 0, SeqCst, SeqCst);
    let _ = STATE.latest_id.compare_exchange(id, 0, SeqCst, SeqCst);
}

/// Ends the thread, and keeps another from starting until [`allow`]. Credentials, namespaces and
/// filters belong to each thread, and some calls that change them fail if a second one exists.
pub fn hold_off() {
    STATE.holds.fetch_add(1, SeqCst);
    // Bounded, because a signal handler could be waiting here for its own thread.
    for _ in (0..10_000).take_while(|_| STATE.phase.load(SeqCst) == STARTING) {
        futex::pause();
    }
    if STATE.latest_id.load(SeqCst) != 0 && STATE.phase.load(SeqCst) != STARTING {
        wake();
        wait_for_end();
        futex::pause();
    }
}

pub fn allow() {
    STATE.holds.fetch_sub(1, SeqCst);
}

/// Python counts the threads just after a fork, and warns if there were others.
pub fn allow_after_fork() {
    const QUIET_MILLISECONDS: usize = 100;
    let refused_at =
        glibc::coarse_milliseconds().wrapping_sub(RETRY_MILLISECONDS - QUIET_MILLISECONDS);
    STATE.refused_at.fetch_max(refused_at, Relaxed);
    allow();
}

pub fn after_fork_in_child() {
    for word in [&STATE.id, &STATE.latest_id, &STATE.holds] {
        word.store(0, SeqCst);
    }
    STATE.phase.store(NONE, SeqCst);
}
