//! Seccomp filters. Once the program has installed one, the shim makes only the system calls that
//! glibc's malloc makes: `mmap`, `munmap`, `mprotect`, `futex` and `madvise(MADV_DONTNEED)`.

use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::SeqCst;

use super::{futex, sys};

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
/// Before the first filter, `last_calls` may make the last system calls of the shim's own.
pub fn install(last_calls: impl FnOnce(), call: impl FnOnce() -> libc::c_long) -> libc::c_long {
    let is_first = FILTERS.fetch_add(1, SeqCst) == 0;
    // Bounded, because a signal handler could be waiting here for its own thread.
    for _ in (0..10_000).take_while(|_| CALLERS.load(SeqCst) != 0) {
        futex::pause();
    }
    if is_first {
        last_calls();
    }
    let result = call();
    // libseccomp probes the kernel with calls that are meant to fail.
    if result == -1 {
        FILTERS.fetch_sub(1, SeqCst);
    }
    result
}

/// Whether the process may have inherited a filter. Such a filter allows the calls that any
/// program makes, but may kill for a rare one.
pub fn may_be_inherited() -> bool {
    let mut buffer = [0; 2048];
    let status =
        unless_filtered(|| sys::read_file(c"/proc/self/status", &mut buffer).ok()).flatten();
    !status.is_some_and(|text| text.split(|&byte| byte == b'\n').any(|line| line == b"Seccomp:\t0"))
}

pub fn after_fork_in_child() {
    CALLERS.store(0, SeqCst);
}
