//! What happens when the library is loaded, when a thread ends and when the process exits.

use core::ffi::{c_char, c_int, c_void};

use super::environment::{Environment, is_privileged};
use super::mimalloc::{self, options};
use super::{
    backing, boost, counters, exit_summary, exports, fork, gate, pages, report, sampler, session,
    start, sys, thread,
};
use crate::protocol::session::{self as layout, HeapState};
use crate::protocol::settings::{Heap, Settings};

/// With `-z initfirst` this runs before every other constructor, libc's included.
#[used]
#[unsafe(link_section = ".init_array")]
static AT_LOAD: unsafe extern "C" fn(c_int, *const *const c_char, *const *const c_char) = at_load;

#[used]
#[unsafe(link_section = ".fini_array")]
static AT_EXIT: extern "C" fn() = at_exit;

unsafe extern "C" fn at_load(
    _: c_int,
    arguments: *const *const c_char,
    variables: *const *const c_char,
) {
    // SAFETY: glibc passes constructors the program's arguments and variables.
    let environment = unsafe { Environment::new(arguments, variables) };
    let errno = sys::errno().get();
    let settings = environment.settings();
    backing::resolve();
    let heap = first_heap_state(environment, &settings);

    fork::register();
    thread::on_exit(at_thread_exit);
    begin_counting(environment, &settings, heap);
    if heap == HeapState::BelowStart {
        if settings.repoint_libc {
            exports::repoint_libc();
        }
        super::zone_model::choose(settings.zone_model);
        pages::choose(options::read(environment, &settings));
        start::after(settings.start_after);
    }
    if heap != HeapState::NotSelected {
        boost::apply_at_load(environment, &settings);
    }
    sys::errno().set(errno);
}

fn first_heap_state(environment: Environment, settings: &Settings) -> HeapState {
    match settings.heap {
        _ if !environment.is_selected(settings) => HeapState::NotSelected,
        Heap::System => HeapState::SystemChosen,
        Heap::Mimalloc if backing::has_side_door() => HeapState::OwnAllocator,
        Heap::Mimalloc => HeapState::BelowStart,
    }
}

fn begin_counting(environment: Environment, settings: &Settings, heap: HeapState) {
    let extension = environment.file_variable(layout::VARIABLE).and_then(session::join);
    // A privileged program's counters would tell its user about its data.
    if session::view().is_none()
        && settings.stats
        && !is_privileged()
        && session::begin_alone().is_some()
    {
        exit_summary::arrange();
        // No allocator but glibc's is sure to work before its constructor has run.
        if !backing::is_shadowed() && !backing::is_interposed() {
            exit_summary::outlast_closing();
        }
    }
    if session::view().is_some() {
        report::begin(environment, heap);
        extension.inspect(sampler::start);
        gate::start_counting();
    }
}

unsafe extern "C" fn at_thread_exit(_: *mut c_void) {
    counters::end_thread();
    if let Some(mimalloc) = mimalloc::started() {
        mimalloc.end_thread();
    }
}

extern "C" fn at_exit() {
    report::final_memory();
    boost::at_exit();
    if session::is_alone() {
        exit_summary::print();
    }
    if let Some(mimalloc) = mimalloc::started() {
        mimalloc.show_statistics_if_asked();
    }
}
