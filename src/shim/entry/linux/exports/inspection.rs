//! glibc's calls for tuning and inspecting the heap, answered for both heaps together.

use core::ffi::c_int;
use core::fmt::Arguments;

use crate::protocol::session::HeapState;
use crate::shim::heap::usage::Usage;
use crate::shim::heap::{self, start};
use crate::shim::loader::function::functions;
use crate::shim::memory::accounts::{EVERYTHING, WISHES};
use crate::shim::memory::manager;
use crate::shim::os::text::Text;

functions! {
    MALLOC_TRIM = c"malloc_trim"(usize) -> c_int;
    MALLOPT = c"mallopt"(c_int, c_int) -> c_int;
    MALLOC_STATS = c"malloc_stats"();
    MALLOC_INFO = c"malloc_info"(c_int, *mut libc::FILE) -> c_int;
    SET_CANCEL_STATE = c"pthread_setcancelstate"(c_int, *mut c_int) -> c_int;
    LOCK_STREAM = c"flockfile"(*mut libc::FILE);
    UNLOCK_STREAM = c"funlockfile"(*mut libc::FILE);
}

const CANCEL_DISABLE: c_int = 1;

unsafe extern "C" {
    static stderr: *mut libc::FILE;
}

#[unsafe(no_mangle)]
extern "C" fn malloc_trim(keep: usize) -> c_int {
    // SAFETY: it accepts any value.
    let behind = MALLOC_TRIM.next().map_or(0, |trim| unsafe { trim(keep) });
    c_int::from(heap::trim() || behind != 0)
}

#[unsafe(no_mangle)]
extern "C" fn mallopt(parameter: c_int, value: c_int) -> c_int {
    match parameter {
        libc::M_TRIM_THRESHOLD => manager::keep_at_least(value),
        libc::M_MMAP_THRESHOLD => WISHES.mapping_threshold.set(value.max(1) as usize),
        libc::M_MMAP_MAX if value == 0 => WISHES.mapping_threshold.set(EVERYTHING),
        libc::M_PERTURB if value != 0 => start::fall_back(HeapState::Perturbed),
        _ => {}
    }
    // SAFETY: it accepts any values.
    MALLOPT.next().map_or(0, |mallopt| unsafe { mallopt(parameter, value) })
}

fn both_heaps() -> Usage<usize> {
    Usage::of_system().plus(Usage::of_own_heap())
}

#[unsafe(no_mangle)]
extern "C" fn mallinfo2() -> Usage<usize> {
    both_heaps()
}

#[unsafe(no_mangle)]
extern "C" fn mallinfo() -> Usage<c_int> {
    both_heaps().narrowed()
}

/// # Safety
/// `stream` is open for writing.
unsafe fn put(stream: *mut libc::FILE, text: Arguments) {
    // SAFETY: the text is a C string, and the caller vouches for the stream.
    unsafe { libc::fputs(Text::<400>::of(text).as_c_str().as_ptr(), stream) };
}

/// In glibc's format, with its arenas as the first and the shim's heap as the second.
#[unsafe(no_mangle)]
extern "C" fn malloc_stats() {
    if !start::has_run() {
        // SAFETY: it has no preconditions.
        return MALLOC_STATS.next().map_or((), |malloc_stats| unsafe { malloc_stats() });
    }
    let (system, own) = (Usage::of_system(), Usage::of_own_heap());
    let mut state = 0;
    // Like glibc's, it is no cancellation point, and no other thread's output comes between its lines.
    // SAFETY: libc keeps `stderr` a valid stream, and both changes are undone.
    unsafe {
        let stream = stderr;
        SET_CANCEL_STATE.next().inspect(|set| _ = set(CANCEL_DISABLE, &mut state));
        LOCK_STREAM.next().inspect(|lock| lock(stream));
        print_statistics(system, own);
        UNLOCK_STREAM.next().inspect(|unlock| unlock(stream));
        SET_CANCEL_STATE.next().inspect(|set| _ = set(state, &mut 0));
    }
}

fn print_statistics(system: Usage<usize>, own: Usage<usize>) {
    // SAFETY: libc keeps `stderr` a valid stream.
    let say = |text: Arguments| unsafe { put(stderr, text) };
    let section = |title: &str, held: usize, in_use: usize| {
        say(format_args!(
            "{title}:\nsystem bytes     = {held:10}\nin use bytes     = {in_use:10}\n"
        ));
    };
    section("Arena 0", system.held, system.in_use);
    section("Arena 1", own.held, own.in_use);
    let total = system.plus(own);
    section("Total (incl. mmap)", total.held + total.mapped, total.in_use + total.mapped);
    say(format_args!(
        "max mmap regions = {:10}\nmax mmap bytes   = {:10}\n",
        total.mapped_blocks, total.mapped
    ));
}

/// In glibc's format, with the same two heaps.
#[unsafe(no_mangle)]
unsafe extern "C" fn malloc_info(options: c_int, stream: *mut libc::FILE) -> c_int {
    if options != 0 || !start::has_run() {
        // SAFETY: passed on to the caller.
        return MALLOC_INFO
            .next()
            .map_or(libc::EINVAL, |malloc_info| unsafe { malloc_info(options, stream) });
    }
    let (system, own) = (Usage::of_system(), Usage::of_own_heap());
    // SAFETY: the caller gives an open stream.
    let say = |text: Arguments| unsafe { put(stream, text) };
    let free_space = |usage: Usage<usize>| {
        say(format_args!("<total type=\"fast\" count=\"0\" size=\"0\"/>\n"));
        say(format_args!(
            "<total type=\"rest\" count=\"{}\" size=\"{}\"/>\n",
            usage.free_chunks, usage.free
        ));
    };
    let held_space = |usage: Usage<usize>| {
        for (element, kind) in
            [("system", "current"), ("system", "max"), ("aspace", "total"), ("aspace", "mprotect")]
        {
            say(format_args!("<{element} type=\"{kind}\" size=\"{}\"/>\n", usage.held));
        }
    };
    say(format_args!("<malloc version=\"1\">\n"));
    for (number, usage) in [system, own].into_iter().enumerate() {
        say(format_args!("<heap nr=\"{number}\">\n<sizes>\n</sizes>\n"));
        free_space(usage);
        held_space(usage);
        say(format_args!("</heap>\n"));
    }
    let total = system.plus(own);
    free_space(total);
    say(format_args!(
        "<total type=\"mmap\" count=\"{}\" size=\"{}\"/>\n",
        total.mapped_blocks, total.mapped
    ));
    held_space(total);
    say(format_args!("</malloc>\n"));
    0
}
