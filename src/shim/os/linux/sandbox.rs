//! Seccomp filters, which may kill the program for a call of ours.
//!
//! Once the program has installed one, the shim makes only the system calls that glibc's malloc makes:
//! `mmap`, `munmap`, `mprotect`, `futex` and, if the filter allows it, `madvise(MADV_DONTNEED)`. Under
//! an inherited one, it makes those that the runner has found allowed.

use core::sync::atomic::Ordering::SeqCst;
use core::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};

use once_cell::race::OnceBool;

use super::{futex, sys, thread};
use crate::protocol::residency::leading_number;
use crate::protocol::{filter, filter_program};

/// Filters installed or being installed.
static FILTERS: AtomicU32 = AtomicU32::new(0);
/// Threads inside [`unless_filtered`].
static CALLERS: AtomicU32 = AtomicU32::new(0);
/// The [`thread_tag`] of each vfork child that has a filter. The kernel clears it when the child
/// leaves the parent's memory.
static FILTERED_CHILDREN: [AtomicU32; 8] = [const { AtomicU32::new(0) }; _];
static IS_STRICT: AtomicBool = AtomicBool::new(false);
static TAGS_ARE_SHARED: AtomicBool = AtomicBool::new(false);

/// One more than the count of filters that the runner had, or zero if no runner has said.
static RUNNERS_FILTERS: AtomicU64 = AtomicU64::new(0);

/// Call this at load, with the value of [`filter::VARIABLE`].
pub fn learn_from_runner(value: &[u8]) {
    let mut numbers = value.split(|&byte| byte == b':').map_while(leading_number);
    if let Some((count, forbidden)) = numbers.next().zip(numbers.next()) {
        RUNNERS_FILTERS.store(count.saturating_add(1), SeqCst);
        sys::forbid(forbidden);
    }
}

pub fn own_filters() -> u32 {
    FILTERS.load(SeqCst)
}

/// Call this before the program installs a filter, with the address of its `sock_fprog`.
pub fn read_own_filter(program: usize) {
    let read = || {
        futex::can_read_all(program, size_of::<libc::sock_fprog>()).then_some(())?;
        // SAFETY: the kernel has found both readable, and any bytes are valid in them.
        unsafe {
            let libc::sock_fprog { len, filter } =
                (program as *const libc::sock_fprog).read_unaligned();
            let is_readable = filter.is_aligned()
                && len > 0
                && futex::can_read_all(filter.addr(), 8 * usize::from(len));
            is_readable.then(|| core::slice::from_raw_parts(filter, len.into()))
        }
    };
    let arguments = [1 << 45, 4096, libc::MADV_DONTNEED as u64, 0, 0, 0];
    let verdict = |rules| filter_program::verdict(rules, libc::SYS_madvise, arguments);
    if read().is_some_and(|rules| !verdict(rules).is_some_and(filter_program::lets_through)) {
        sys::forbid(filter::bit_of(libc::SYS_madvise, &arguments.map(|it| it as usize)));
    }
}

/// Strict mode forbids even the calls that glibc's malloc makes.
pub fn note_strict_mode() {
    IS_STRICT.store(true, SeqCst);
    sys::forbid(u64::MAX);
}

pub fn is_strict() -> bool {
    IS_STRICT.load(SeqCst)
}

pub fn is_filtered() -> bool {
    FILTERS.load(SeqCst) != 0 || FILTERED_CHILDREN.iter().any(|child| child.load(SeqCst) != 0)
}

/// A vfork child has that of the thread which waits for it. It is never zero.
pub fn thread_tag() -> u32 {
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
    let result = (!is_filtered()).then(|| {
        if RUNNERS_FILTERS.load(SeqCst) != 0 {
            has_unknown_filter();
        }
        calls()
    });
    CALLERS.fetch_sub(1, SeqCst);
    result
}

/// Runs the program's call that installs a filter, which may reach every thread at once.
/// Before the first filter, `last_calls` may make the last system calls of the shim's own.
pub fn install(last_calls: impl FnOnce(), call: impl FnOnce() -> libc::c_long) -> libc::c_long {
    // Afterwards, it could not be told whether another program had added a filter.
    unless_filtered(|| ());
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

/// Whether the process may have inherited a filter that the runner has not tried. With no runner, it
/// is taken to be a container's or a service's, which allows the usual calls. One that came after
/// the runner's is the sandbox of some program in between, and may allow next to nothing.
#[inline(never)]
pub fn has_unknown_filter() -> bool {
    static ANSWER: OnceBool = OnceBool::new();
    ANSWER.get_or_init(|| {
        let count =
            sys::read_file(c"/proc/self/status", &mut [0; 2048]).ok().and_then(filter::count_in);
        let tried = RUNNERS_FILTERS.load(SeqCst).checked_sub(1);
        if count.zip(tried).is_some_and(|(count, tried)| count > tried) {
            sys::forbid(u64::MAX);
        }
        count != Some(tried.unwrap_or(0)) && count != Some(0)
    })
}

/// Runs code that makes rare system calls, unless a filter that nobody has tried may be in force.
pub fn unless_any_filter<T>(calls: impl FnOnce() -> T) -> Option<T> {
    unless_filtered(|| (!has_unknown_filter()).then(calls)).flatten()
}

/// Runs code that makes calls which the runner does not try, if there is no filter at all.
pub fn without_any_filter<T>(calls: impl FnOnce() -> T) -> Option<T> {
    (RUNNERS_FILTERS.load(SeqCst) <= 1).then(|| unless_any_filter(calls))?
}

/// Whether that rare call can be made.
pub fn allows(number: libc::c_long) -> bool {
    unless_any_filter(|| sys::allows(number, &[])) == Some(true)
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
