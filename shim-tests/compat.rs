//! Every case in shim-tests/compat/, in every way of running under the shim.

mod harness;

use std::collections::BTreeSet;
use std::path::Path;

use harness::{Case, allocator_of, case_names, is_sanitized, passed};

use crate::support::{RUNNER, Run, WINDOW, is_root, library, read_json, scratch};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Mode {
    /// The control: a case that fails here is itself wrong.
    Glibc,
    Run,
    /// The library alone.
    Bare,
    Counted,
    Boosted,
    Profiled,
}

use Mode::{Bare, Boosted, Counted, Glibc, Profiled};

/// The cases that must fail, and where, so that an exception does not outlive its cause.
/// docs/compatibility.md gives the reasons.
const EXCEPTIONS: &[(&str, &[Mode])] = &[
    ("asan_program_runs", &[Bare, Profiled]),
    ("mlockall_after_growth", &[Counted, Profiled]),
    ("mlockall_before_growth", &[Counted, Profiled]),
    ("seccomp_without_libc", &Mode::UNDER_THE_SHIM),
];

impl Mode {
    const UNDER_THE_SHIM: [Self; 5] = [Self::Run, Bare, Counted, Boosted, Profiled];

    /// Most modes start mimalloc at once, so that the late start hides nothing.
    fn starts_late(self, case: &str) -> bool {
        self == Self::Run || (self != Bare && case.starts_with("start_"))
    }

    fn prefix(self, case: &str) -> Vec<String> {
        let preload = format!("LD_PRELOAD={}", library().display());
        let start = if self.starts_late(case) { "--start-after=1M" } else { "--start-after=0" };
        let words: &[&str] = match self {
            Glibc => &[],
            Self::Run => &[RUNNER, "run", "--"],
            Bare => &["env", &preload, "MISHIM_START_AFTER=0"],
            Counted => &[RUNNER, "run", start, "--stats-json=stats.json", "--"],
            // The case forbids threads, and fault-ahead is one.
            Boosted if case == "process_state_untouched" => {
                &[RUNNER, "run", start, "--boost=direct-calls,builtin-pages", "--"]
            }
            Boosted => &[RUNNER, "run", start, "--boost", "--"],
            Profiled => &[RUNNER, "profile", start, "-o", "profile", "--"],
        };
        words.iter().map(|&word| word.to_owned()).collect()
    }

    fn left_its_record(self, folder: &Path) -> bool {
        match self {
            Counted => read_json(&folder.join("stats.json"))["processes"][0]["heap"].is_string(),
            Profiled => folder.join("profile").exists(),
            _ => true,
        }
    }
}

fn is_exception(name: &str, mode: Mode) -> bool {
    // Root may lock any amount, the counters' mapping included.
    let counts = matches!(mode, Counted | Profiled);
    let counters_too_large = name == "mlockall_small_footprint" && counts && !is_root();
    counters_too_large
        || EXCEPTIONS.iter().any(|(case, modes)| *case == name && modes.contains(&mode))
}

fn try_in(mode: Mode, name: &str, case: &Case) -> Result<(), String> {
    let folder = scratch();
    // A sanitizer's runtime must be the first library, so the runner leaves the shim out.
    let wants_shim = mode != Glibc && !is_sanitized(name);
    let mut command = case.command(&mode.prefix(name), folder.path());
    if wants_shim {
        command.env("CASE_WINDOW", format!("{:x}-{:x}", WINDOW.start, WINDOW.end));
        command.envs(mode.starts_late(name).then_some(("CASE_STARTS_LATE", "1")));
    }
    let outcome = command.finishes();
    let excepted = is_exception(name, mode);
    let fault = match (passed(&outcome), excepted) {
        (false, true) => return Ok(()),
        (false, false) => "the case failed",
        (true, true) => "the case is no longer an exception",
        _ if (allocator_of(&outcome) == Some(library())) != wants_shim => {
            "the wrong library served malloc"
        }
        _ if wants_shim && !mode.left_its_record(folder.path()) => "nothing was recorded",
        _ => return Ok(()),
    };
    Err(format!("{name}, {mode:?}: {fault}\n{outcome}"))
}

fn check(name: &str) {
    let case = Case::build(name);
    let modes = [Glibc].into_iter().chain(Mode::UNDER_THE_SHIM);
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

#[test]
fn the_manual_has_every_exception_and_every_case() {
    let page = include_str!("../docs/compatibility.md");
    let (prose, table) = page.split_once("<!--").unwrap();
    for (name, _) in EXCEPTIONS {
        assert!(prose.contains(&format!("`{name}`")), "docs/compatibility.md must explain {name}");
    }
    for name in LISTED {
        let advice = "run `cargo bench --bench compatibility`";
        assert!(table.contains(&format!("| `{name}` |")), "{name} is not in the table; {advice}");
    }
}

cases! {
    aligned_blocks_can_be_protected,
    aligned_blocks_every_size,
    aligned_blocks_very_many,
    aligned_family_contract,
    allocate_before_constructors,
    allocate_during_exit,
    #[ignore = "needs the sanitizer runtimes"]
    asan_program_runs,
    blocks_cross_every_way,
    calloc_after_any_reuse,
    calloc_after_locked_block,
    cfree_in_old_program,
    daemon_reuses_descriptors,
    deepbind_plugin_frees,
    deepbind_plugin_resizes,
    dlmopen_plugin_has_own_libc,
    errno_kept_by_every_call,
    errno_kept_on_success,
    errno_kept_when_kernel_refuses,
    errno_set_for_bad_alignment,
    errno_set_on_failure,
    exit_from_secondary_thread,
    first_allocation_inside_atfork,
    fork_at_every_instruction,
    fork_child_frees_lost_threads_blocks,
    fork_child_thread_frees_first,
    fork_copy_on_write_cost,
    fork_handler_waits_for_allocator,
    fork_handlers_allocate,
    fork_in_signal_handler,
    fork_while_loader_is_locked,
    fork_while_stdio_allocates,
    fork_while_threads_allocate,
    fork_while_threads_report,
    fork_without_handlers,
    freed_memory_serves_other_sizes,
    huge_alignment,
    interposer_adds_headers,
    interposer_calls_libc_names,
    interposer_calls_next,
    interposer_is_minimal_allocator,
    interposer_is_whole_allocator,
    large_free_returns_memory,
    layout_legacy,
    layout_mostly_reserved,
    libc_handle_malloc,
    libc_prefixed_aliases,
    libc_resizes_program_buffers,
    loader_locked_during_plain_calls,
    main_thread_exits_first,
    mallinfo_counts_all_threads,
    mallinfo_sees_small_leak,
    mallinfo_tracks_usage,
    malloc_reports_cover_all_threads,
    malloc_trim_between_survivors,
    malloc_trim_covers_all_threads,
    malloc_trim_releases,
    mallopt_keeps_memory,
    many_threads_footprint,
    memalign_odd_alignment,
    minimal_stack_thread,
    mlockall_after_growth,
    mlockall_before_growth,
    mlockall_small_footprint,
    #[ignore = "needs a C++ compiler"]
    new_fails_when_exhausted,
    #[ignore = "needs a C++ compiler"]
    new_handler_retries,
    #[ignore = "needs a C++ compiler"]
    new_in_plugin_of_c_program,
    #[ignore = "needs a C++ compiler"]
    new_throws_bad_alloc,
    oversized_request_refused,
    own_allocator_in_library,
    own_clock_locks_and_allocates,
    own_free_only,
    own_libc_version,
    own_libc_wrappers_allocate,
    #[ignore = "needs a C++ compiler"]
    own_malloc_in_program,
    own_malloc_wraps_libc_names,
    own_mmap_wrapper_allocates,
    own_sbrk_use,
    process_state_untouched,
    realloc_between_any_sizes,
    realloc_copies_linearly,
    realloc_growth_peak,
    realloc_shrink_returns_memory,
    realloc_to_zero_frees,
    #[ignore = "needs a C++ compiler"]
    replaced_new_sees_all_forms,
    rlimit_as_frees_make_room,
    rlimit_as_large_recovers,
    rlimit_as_leaves_room,
    rlimit_as_lowered_after_growth,
    rlimit_as_lowered_below_peak,
    rlimit_as_lowered_every_way,
    rlimit_as_recovers,
    rlimit_as_reuses_freed_blocks,
    rlimit_as_set_while_running,
    rlimit_as_small,
    rlimit_data_large_recovers,
    rlimit_data_small,
    rlimit_no_files_or_processes,
    seccomp_after_growth,
    seccomp_inherited_from_service,
    seccomp_memory_calls_only,
    seccomp_then_fork,
    seccomp_with_threads,
    seccomp_without_libc,
    signals_and_spawn_during_allocation,
    #[ignore = "needs a C++ compiler"]
    sized_delete_ignores_size,
    small_block_alignment,
    small_frees_return_memory,
    small_frees_return_memory_in_use,
    sparse_block_stays_sparse,
    sparse_blocks_of_many_sizes,
    #[ignore = "needs root"]
    start_after_chroot,
    start_after_lowered_limit,
    start_after_retitling,
    start_after_seccomp,
    start_in_fork_handler,
    start_inside_libc,
    start_on_small_stack,
    start_races_fork,
    start_races_threads,
    start_while_ending,
    start_while_loader_is_locked,
    start_with_cancellation_pending,
    static_tls_plugin_loads,
    thread_destructors_allocate,
    thread_keys_exhausted,
    thread_keys_many,
    thread_stacks_recycled,
    threads_reach_glibc_together,
    tuning_calls_accepted,
    usable_size_is_usable,
    zero_size_requests,
}
