//! What happens when the library is loaded, when a thread ends and when the process exits.

use core::ffi::{c_char, c_int, c_void};

use super::{exports, fork, mappings, operators, paging};
use crate::protocol::boost::Boost;
use crate::protocol::filter;
use crate::protocol::session::{self as layout, HeapState};
use crate::protocol::settings::{Heap, Settings};
use crate::shim::heap::{self, gate, start};
use crate::shim::loader::{hooks, malloc_debug, next_allocator, thread_keys};
use crate::shim::memory::{background, manager, transparent};
use crate::shim::mimalloc::{self, options};
use crate::shim::os::environment::{Environment, is_privileged};
use crate::shim::os::{sandbox, sys, thread};
use crate::shim::profiler::{counters, exit_summary, last_reading, sampler};
use crate::shim::session::{self, record};
use crate::shim::{boost, zone};

/// With `-z initfirst` this runs before every other constructor, libc's included. So
/// `environ` is not set yet, and only the arguments give the variables.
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
    environment.file_variable(filter::VARIABLE).inspect(|value| sandbox::learn_from_runner(value));
    let settings = environment.settings();
    let is_interposed = next_allocator::is_interposed();
    let heap = prepare_heap(environment, &settings, is_interposed);

    fork::register();
    thread::on_exit(&thread::ExitHooks { handler: at_thread_exit, find_keys: thread_keys::find });
    sampler::late::prepare();
    record::heap(heap);
    begin_counting(environment, &settings, heap);
    if heap == HeapState::BelowStart {
        hooks::watch();
        zone::model::choose(settings.zone_model);
        transparent::choose(options::read(environment, &settings));
        options::chosen_purge_delay().inspect(|&delay| manager::delay_by(delay));
        start::after(settings.start_after);
        if settings.repoint_libc && !is_interposed {
            operators::redirect();
        }
    }
    if is_interposed && !session::is_counting() {
        // SAFETY: constructors run after relocation, and `prepare_heap` has looked for that library.
        unsafe { malloc_debug::step_aside() };
    }
    if heap != HeapState::NotSelected {
        background::choose(boost::prepare(&settings));
        // First, so that `direct-calls` finds the redirected functions.
        if settings.boosts.contains(Boost::RuntimeHeaps) {
            mappings::redirect(&settings);
            paging::redirect();
        }
    }
    if sampler::late::is_recording() {
        mappings::redirect_for_profiler();
    }
    if heap != HeapState::NotSelected {
        boost::apply_at_load(environment, &settings);
    }
    sys::errno().set(errno);
}

fn prepare_heap(environment: Environment, settings: &Settings, is_interposed: bool) -> HeapState {
    match settings.heap {
        _ if !environment.is_selected(settings) => HeapState::NotSelected,
        Heap::System => HeapState::SystemChosen,
        Heap::Mimalloc if malloc_debug::is_wanted(environment) => HeapState::MallocDebug,
        Heap::Mimalloc if is_interposed && next_allocator::has_bypass() => HeapState::OwnAllocator,
        // glibc's `free` would still be in reach of some callers, and abort on mimalloc's blocks.
        Heap::Mimalloc if settings.repoint_libc && !exports::repoint_libc() => {
            HeapState::RepointRefused
        }
        Heap::Mimalloc => HeapState::BelowStart,
    }
}

fn begin_counting(environment: Environment, settings: &Settings, heap: HeapState) {
    let extension = environment.file_variable(layout::VARIABLE).and_then(session::join);
    // A privileged program's counters would tell its user about its data.
    if settings.stats && !is_privileged() && session::begin_alone().is_some() {
        exit_summary::arrange();
        // No allocator but glibc's is sure to work before its constructor has run.
        if !next_allocator::is_shadowed() && !next_allocator::is_interposed() {
            exit_summary::outlast_closing();
        }
    }
    if session::view().is_some() {
        record::begin(environment, heap, next_allocator::is_shadowed());
        extension.inspect(sampler::start);
        sampler::find_interpreter();
        gate::start_counting();
    }
}

unsafe extern "C" fn at_thread_exit(_: *mut c_void) {
    counters::end_thread();
    heap::end_thread();
}

extern "C" fn at_exit() {
    if start::has_run() {
        manager::at_exit();
    }
    if session::is_counting() {
        record::final_memory();
        last_reading::wait();
    }
    boost::at_exit();
    if session::is_alone() {
        exit_summary::print();
    }
    if let Some(mimalloc) = mimalloc::started() {
        mimalloc.show_statistics_if_asked();
    }
}
