//! What happens when the library is loaded and when the process exits.
//!
//! The tuples are live earlier, while libSystem starts. Until now they pass everything on to it.

use crate::protocol::session::{HeapState, VARIABLE};
use crate::protocol::settings::{Heap, HugePages, Settings};
use crate::shim::mimalloc::options;
use crate::shim::os::environment::{Environment, is_privileged};
use crate::shim::os::sys;
use crate::shim::os::text::warn;
use crate::shim::profiler::exit_summary;
use crate::shim::session::{self, record};
use crate::shim::zone;
use crate::shim::zone::macos::host::{self, ZONE};
use crate::shim::zone::macos::registry::Zones;
use crate::shim::zone::macos::{gate, self_check};
use crate::shim::zone::promotion::{Registry, register_first};

// dyld runs an inserted library's constructors before those of the program and its libraries.
ctor::declarative::ctor! {
    #[ctor(unsafe)]
    fn constructor() {
        at_load();
    }
}

unsafe extern "C" {
    // After the public `mi_process_init` alone, mimalloc never gives memory back.
    safe fn _mi_auto_process_init();
}

fn at_load() {
    // SAFETY: libSystem has set both lists, and no code of the program has run to change them.
    let environment =
        unsafe { Environment::new((*libc::_NSGetArgv()).cast(), (*libc::_NSGetEnviron()).cast()) };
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
        // SAFETY: that zone was the first before ours was registered.
        if has_session && unsafe { host::prepare_threads(apples_zone) } {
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
        self_check::try_tuples();
    }
    // SAFETY: passed on to the caller.
    unsafe {
        if cfg!(promoting) && replace && !self_check::has_failed() {
            register_first(&mut Zones, ZONE.get());
            self_check::try_default_zone();
        } else {
            // libmalloc aborts on a block that no zone claims.
            Zones.register(ZONE.get());
        }
    }
    if replace && !self_check::has_failed() {
        gate::open();
    }
}

fn begin_counting(environment: Environment, wanted: HeapState) {
    record::begin(environment, HeapState::SystemChosen, self_check::has_failed());
    if session::is_alone() {
        exit_summary::arrange();
        exit_summary::outlast_closing();
    }
    if !self_check::has_failed() {
        record::heap(wanted);
        session::set_counting(true);
    }
}

extern "C" fn at_exit() {
    // A program with an allocator of its own, as rustc has, may have promoted that one after ours.
    let is_displaced = !cfg!(interposing) && gate::is_open() && Zones.first() != ZONE.get();
    if let Some(record) = record::own().filter(|_| is_displaced) {
        record.shadowed.store(1, core::sync::atomic::Ordering::Relaxed);
    }
    record::final_memory();
    if session::is_alone() {
        exit_summary::print();
    }
    if options::ask_for_statistics() {
        zone::statistics::print();
    }
}
