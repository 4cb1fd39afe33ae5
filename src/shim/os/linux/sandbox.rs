//! Seccomp filters. Once the program has installed one, the shim makes only the system calls that
//! glibc's malloc makes: `mmap`, `munmap`, `mprotect`, `futex` and `madvise(MADV_DONTNEED)`.

use core::sync::atomic::Ordering::SeqCst;
use core::sync::atomic::{AtomicBool, AtomicU32};

use once_cell::race::OnceBool;

use super::{futex, sys, thread};

/// Filters installed or being installed.
static FILTERS: AtomicU32 = AtomicU32::new(0);
/// Threads inside [`unless_filtered`].
static CALLERS: AtomicU32 = AtomicU32::new(0);
/// The [`thread_tag`] of each vfork child that has a filter. The kernel clears it when the child
/// leaves the parent's memory.
static FILTERED_CHILDREN: [AtomicU32; 8] = [const { AtomicU32::new(0) }; _];
static TAGS_ARE_SHARED: AtomicBool = AtomicBool::new(false);

pub fn is_filtered() -> bool {
    FILTERS.load(SeqCst) != 0 || FILTERED_CHILDREN.iter().any(|child| child.load(SeqCst) != 0)
}

/// A vfork child has that of the thread which waits for it. It is never zero.
fn thread_tag() -> u32 {
    (thread::pointer() >> 8) as u32 | 1
}

pub fn is_filtered_child() -> bool {
    FILTERED_CHILDREN.iter().any(|child| child.load(SeqCst) == thread_tag())
}

/// Call this in a vfork child that is about to install a filter, which then binds the parent only
/// until the child execs or ends. Returns false if that cannot be arranged.
pub fn confine_to_child() -> bool {
    let claim =
        |child: &&AtomicU32| child.compare_exchange(0, thread_tag(), SeqCst, SeqCst).is_ok();
    let arrange = || {
        let mut cleared_at_end = usize::MAX;
        let query = [libc::PR_GET_TID_ADDRESS as usize, &raw mut cleared_at_end as usize];
        // SAFETY: the kernel writes one pointer.
        let _ = unsafe { sys::call(libc::SYS_prctl, query) };
        // A task has only one such word, and the program may be using it.
        let child = (cleared_at_end == 0).then(|| FILTERED_CHILDREN.iter().find(claim))??;
        // SAFETY: the word is static, and the kernel only writes zero to it.
        unsafe { sys::call(libc::SYS_set_tid_address, [child.as_ptr() as usize]) }.ok()
    };
    !TAGS_ARE_SHARED.load(SeqCst)
        && (is_filtered_child() || unless_filtered(arrange).flatten().is_some())
}

/// Call this before starting a child that shares the memory and thread pointer of a parent that
/// keeps running. Their filters could not be told apart.
pub fn note_concurrent_child() {
    TAGS_ARE_SHARED.store(true, SeqCst);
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
    static ANSWER: OnceBool = OnceBool::new();
    ANSWER.get_or_init(|| !status_has(b"Seccomp:\t0"))
}

/// Runs code that makes rare system calls, unless any filter may be in force.
pub fn unless_any_filter<T>(calls: impl FnOnce() -> T) -> Option<T> {
    if may_be_inherited() { None } else { unless_filtered(calls) }
}

/// Whether the kernel describes the calling thread's process with this line. False if it cannot be asked.
#[inline(never)]
pub fn status_has(line: &[u8]) -> bool {
    let mut buffer = [0; 2048];
    let status =
        unless_filtered(|| sys::read_file(c"/proc/self/status", &mut buffer).ok()).flatten();
    status.is_some_and(|text| text.split(|&byte| byte == b'\n').any(|found| found == line))
}

pub fn after_fork_in_child() {
    CALLERS.store(0, SeqCst);
    let others = FILTERED_CHILDREN.iter().filter(|child| child.load(SeqCst) != thread_tag());
    others.for_each(|child| child.store(0, SeqCst));
}
