//! Seccomp filters. Once the program has installed one, the shim makes only the system calls that
//! glibc's malloc makes: `mmap`, `munmap`, `mprotect`, `futex` and `madvise(MADV_DONTNEED)`.

use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::SeqCst;

use super::futex;

/// Filters installed or being installed.
static FILTERS: AtomicU32 = AtomicU32::new(0);
/// Threads inside [`unless_filtered`].
static CALLERS: AtomicU32 = AtomicU32::new(0);

pub fn is_filtered() -> bool {
    FILTERS.load(SeqCst) != 0
}

/// Runs code that makes other system calls, unless a filter might kill the program for them.
pub fn unless_filtered<T>(calls: impl FnOnce() -> T) -> Option<T> {
    CALLERS.fetch_add(1, SeqCst);
    let result = (!is_filtered()).then(calls);
    CALLERS.fetch_sub(1, SeqCst);
    result
}

/// Runs the program's call that installs a filter, which may reach every thread at once.
pub fn install(call: impl FnOnce() -> libc::c_long) -> libc::c_long {
    FILTERS.fetch_add(1, SeqCst);
    // Bounded, because a signal handler could be waiting here for its own thread.
    for _ in (0..10_000).take_while(|_| CALLERS.load(SeqCst) != 0) {
        futex::pause();
    }
    let result = call();
    // libseccomp probes the kernel with calls that are meant to fail.
    if result == -1 {
        FILTERS.fetch_sub(1, SeqCst);
    }
    result
}

pub fn after_fork_in_child() {
    CALLERS.store(0, SeqCst);
}
