//! Keeping the program's signal handlers out of a stretch of code.

use super::sys;

/// Signals wait until `work` returns. It must not wait for another thread without a time limit: a
/// garbage collector may have stopped that one, and be waiting for this one to take its signal.
pub fn blocked_during<R>(work: impl FnOnce() -> R) -> R {
    // The kernel would kill the process for one of these while it was blocked.
    let faults = [libc::SIGSEGV, libc::SIGBUS, libc::SIGSYS, libc::SIGTRAP];
    let others = faults.iter().fold(u64::MAX, |mask, signal| mask & !(1 << (signal - 1)));
    let mask = sys::change_signal_mask(libc::SIG_BLOCK, others);
    let result = work();
    sys::change_signal_mask(libc::SIG_SETMASK, mask);
    result
}
