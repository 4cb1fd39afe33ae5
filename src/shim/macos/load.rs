//! What happens when the library is loaded and when the process exits.
//!
//! The tuples are live earlier, while libSystem starts. Until now they pass everything on to it.

use core::ffi::{c_char, c_int};

use super::backing::Zones;
use super::environment::{Environment, is_privileged};
use super::host::ZONE;
use super::text::warn;
use super::zone::promotion::{Registry, register_first};
use super::{exit_summary, gate, options, proof, report, session, sys, thread, zone};
use crate::protocol::session::{HeapState, VARIABLE};
use crate::protocol::settings::{Heap, HugePages, Settings};

/// dyld runs an inserted library's constructors before those of the program and its libraries.
#[used]
#[unsafe(link_section = "__DATA,__mod_init_func,mod_init_funcs")]
static AT_LOAD: unsafe extern "C" fn(c_int, *const *const c_char, *const *const c_char) = at_load;

unsafe extern "C" {
    // After the public `mi_process_init` alone, mimalloc never gives memory back.
    safe fn _mi_auto_process_init();
}

unsafe extern "C" fn at_load(
    _: c_int,
    arguments: *const *const c_char,
    variables: *const *const c_char,
) {
    // SAFETY: dyld passes constructors the program's arguments and variables.
    let environment = unsafe { Environment::new(arguments, variables) };
    let errno = sys::errno().get();
    let settings = environment.settings();
    for key in settings.lacking_on_macos() {
        warn(format_args!("{} is not available on macOS; ignoring it", key.declaration().variable));
    }
    let wanted = match settings.heap {
        _ if !environment.is_selected(&settings) => HeapState::NotSelected,
        Heap::System => HeapState::SystemChosen,
        Heap::Mimalloc => HeapState::Mimalloc,
    };
    let has_session = environment.file_variable(VARIABLE).and_then(session::join).is_some()
        || settings.stats && !is_privileged() && session::begin_alone().is_some();
    // Counters hear of forks through the zone, even with the system's heap.
    if wanted == HeapState::Mimalloc || has_session {
        start_mimalloc(environment, &settings);
        let apples_zone = Zones.first();
        // SAFETY: the zone is static, and no constructor has started a thread yet.
        unsafe { install(wanted == HeapState::Mimalloc) };
        if has_session && thread::prepare(apples_zone) {
            begin_counting(environment, wanted);
        }
        // SAFETY: the library is never unloaded.
        unsafe { libc::atexit(at_exit) };
    }
    sys::errno().set(errno);
}

fn start_mimalloc(environment: Environment, settings: &Settings) {
    // This also switches mimalloc's large pages off, since a forked child does not inherit them.
    let implied =
        options::read(environment, &Settings { huge_pages: HugePages::Auto, ..*settings });
    if matches!(implied, HugePages::Hugetlb | HugePages::Hugetlb1G) {
        warn(format_args!("mimalloc's huge pages are not available on macOS; ignoring them"));
    }
    _mi_auto_process_init();
}

/// Registers the zone and, with `replace`, sends new blocks to mimalloc in this library's mode.
/// A mode that only half works is left off, since a timing of it would be one of another mode.
///
/// # Safety
/// As for [`register_first`].
unsafe fn install(replace: bool) {
    if cfg!(interposing) {
        proof::try_tuples();
    }
    // SAFETY: passed on to the caller.
    unsafe {
        if cfg!(promoting) && replace && !proof::has_failed() {
            register_first(&mut Zones, ZONE.get());
            proof::try_default_zone();
        } else {
            // libmalloc aborts on a block that no zone claims.
            Zones.register(ZONE.get());
        }
    }
    if replace && !proof::has_failed() {
        gate::open();
    }
}

fn begin_counting(environment: Environment, wanted: HeapState) {
    report::begin(environment, HeapState::SystemChosen);
    if session::is_alone() {
        exit_summary::arrange();
        exit_summary::outlast_closing();
    }
    if !proof::has_failed() {
        report::heap(wanted);
        gate::start_counting();
    }
}

extern "C" fn at_exit() {
    // A program with an allocator of its own, as rustc has, may have promoted that one after ours.
    let is_displaced = !cfg!(interposing) && gate::is_open() && Zones.first() != ZONE.get();
    if let Some(record) = report::record().filter(|_| is_displaced) {
        record.shadowed.store(1, core::sync::atomic::Ordering::Relaxed);
    }
    report::final_memory();
    if session::is_alone() {
        exit_summary::print();
    }
    if options::get("show_stats") != 0 || options::get("verbose") != 0 {
        zone::statistics::print();
    }
}
