//! Every case in shim-tests/compat/, in every way of running under the shim.

mod harness;

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::Path;

use harness::{Case, allocator_of, case_names, passed};

use crate::support::{RUNNER, Run, library, read_json, scratch};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Mode {
    /// The control: a case that fails here is itself wrong.
    Glibc,
    Run,
    /// The library alone. Here and below mimalloc starts at once, so the late start hides nothing.
    Bare,
    Counted,
    Boosted,
}

impl Mode {
    const ALL: [Self; 5] = [Self::Glibc, Self::Run, Self::Bare, Self::Counted, Self::Boosted];

    fn prefix(self, case: &str) -> Vec<OsString> {
        let preload = format!("LD_PRELOAD={}", library().display());
        let at_once = "--start-after=0";
        let words: &[&str] = match self {
            Self::Glibc => &[],
            Self::Run => &[RUNNER, "run", "--"],
            Self::Bare => &["env", &preload, "MISHIM_START_AFTER=0"],
            Self::Counted => &[RUNNER, "run", at_once, "--stats-json=stats.json", "--"],
            // The case forbids threads, and fault-ahead is one.
            Self::Boosted if case == "process_state_untouched" => {
                &[RUNNER, "run", at_once, "--boost=direct-calls,builtin-pages", "--"]
            }
            Self::Boosted => &[RUNNER, "run", at_once, "--boost", "--"],
        };
        words.iter().map(OsString::from).collect()
    }
}

/// A sanitizer's runtime must be the first library, so the runner leaves the shim out.
fn is_sanitized(case: &str) -> bool {
    case.starts_with("asan_")
}

fn try_in(mode: Mode, name: &str, case: &Case) -> Result<(), String> {
    let folder = scratch();
    let outcome = case.command(&mode.prefix(name), folder.path()).finishes();
    let wants_shim = mode != Mode::Glibc && !is_sanitized(name);
    let fault = if !passed(&outcome) {
        "the case failed"
    } else if (allocator_of(&outcome) == Some(library())) != wants_shim {
        "the wrong library served malloc"
    } else if mode == Mode::Counted && wants_shim && !was_counted(folder.path()) {
        "no process was counted"
    } else {
        return Ok(());
    };
    Err(format!("{name}, {mode:?}: {fault}\n{outcome}"))
}

fn was_counted(folder: &Path) -> bool {
    read_json(&folder.join("stats.json"))["processes"][0]["heap"].is_string()
}

fn check(name: &str) {
    let case = Case::build(name);
    let modes = Mode::ALL.into_iter().filter(|&mode| !(mode == Mode::Bare && is_sanitized(name)));
    let failures: Vec<_> = modes.filter_map(|mode| try_in(mode, name, &case).err()).collect();
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

macro_rules! cases {
    ($($(#[$attribute:meta])* $name:ident,)*) => {
        const LISTED: &[&str] = &[$(stringify!($name)),*];
        $(
            #[test]
            $(#[$attribute])*
            fn $name() {
                check(stringify!($name));
            }
        )*
    };
}

#[test]
fn every_case_file_has_a_test() {
    let listed: BTreeSet<_> = LISTED.iter().map(|&name| name.to_owned()).collect();
    let files = case_names();
    assert_eq!(listed.symmetric_difference(&files).collect::<Vec<_>>(), [""; 0]);
}

cases! {
    aligned_family_contract,
    allocate_before_constructors,
    allocate_during_exit,
    #[ignore = "needs the sanitizer runtimes"]
    asan_program_runs,
    daemon_reuses_descriptors,
    deepbind_plugin_frees,
    errno_kept_on_success,
    errno_set_on_failure,
    first_allocation_inside_atfork,
    fork_copy_on_write_cost,
    fork_handler_waits_for_allocator,
    fork_while_stdio_allocates,
    fork_while_threads_allocate,
    huge_alignment,
    large_free_returns_memory,
    libc_handle_malloc,
    libc_prefixed_aliases,
    main_thread_exits_first,
    mallinfo_tracks_usage,
    malloc_trim_releases,
    many_threads_footprint,
    memalign_odd_alignment,
    minimal_stack_thread,
    mlockall_small_footprint,
    #[ignore = "needs a C++ compiler"]
    new_handler_retries,
    #[ignore = "needs a C++ compiler"]
    new_throws_bad_alloc,
    oversized_request_refused,
    #[ignore = "needs a C++ compiler"]
    own_malloc_in_program,
    own_mmap_wrapper_allocates,
    own_sbrk_use,
    process_state_untouched,
    realloc_growth_peak,
    realloc_to_zero_frees,
    #[ignore = "needs a C++ compiler"]
    replaced_new_sees_all_forms,
    rlimit_as_leaves_room,
    rlimit_as_recovers,
    rlimit_as_set_while_running,
    rlimit_as_small,
    seccomp_memory_calls_only,
    signals_and_spawn_during_allocation,
    #[ignore = "needs a C++ compiler"]
    sized_delete_ignores_size,
    small_block_alignment,
    sparse_block_stays_sparse,
    static_tls_plugin_loads,
    tuning_calls_accepted,
    usable_size_is_usable,
    zero_size_requests,
}
