//! Every case in shim-tests/compat/, in every way of running under the shim.

use std::path::Path;

use crate::support::cases::{Case, allocator_of, case_names, is_sanitized, passed, test_each_case};
use crate::support::{Outcome, RUNNER, Run, case_window, is_root, library, read_json, scratch};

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

/// A case that must fail, and how, so that an exception hides no other fault and does not outlive
/// its cause. docs/reference/compatibility.md gives the reasons.
struct Exception {
    case: &'static str,
    modes: &'static [Mode],
    exit_code: i32,
    /// Part of its standard output or standard error.
    message: &'static str,
}

const EXCEPTIONS: &[Exception] = &[
    Exception {
        case: "asan_program_runs",
        modes: &[Bare],
        exit_code: 1,
        message: "ASan runtime does not come first",
    },
    Exception {
        case: "asan_program_runs",
        modes: &[Profiled],
        exit_code: 125,
        message: "no profile was saved",
    },
    Exception {
        case: "child_32_bit_is_quiet",
        modes: &Mode::UNDER_THE_SHIM,
        exit_code: 1,
        message: "status 0, and on standard error: ERROR: ld.so",
    },
    Exception {
        case: "layout_reserves_64_tib",
        modes: &Mode::UNDER_THE_SHIM,
        exit_code: 1,
        message: "the range was not free",
    },
    Exception::too_much_mapped("mlockall_after_growth"),
    Exception::too_much_mapped("mlockall_before_growth"),
    Exception::too_much_mapped("mlockall_small_footprint"),
    Exception {
        case: "seccomp_without_libc",
        modes: &Mode::UNDER_THE_SHIM,
        exit_code: 1,
        message: "made system call",
    },
];

impl Exception {
    const fn too_much_mapped(case: &'static str) -> Self {
        Self { case, modes: &[Counted, Profiled], exit_code: 1, message: "refused with" }
    }

    fn find(case: &str, mode: Mode) -> Option<&'static Self> {
        // Root may lock any amount, the counters' mapping included.
        if case == "mlockall_small_footprint" && is_root() {
            return None;
        }
        EXCEPTIONS.iter().find(|it| it.case == case && it.modes.contains(&mode))
    }

    fn describes(&self, outcome: &Outcome) -> bool {
        outcome.status.code() == Some(self.exit_code)
            && [&outcome.stdout, &outcome.stderr].iter().any(|text| text.contains(self.message))
    }
}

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
                &[RUNNER, "run", start, "--boost=direct-calls,builtin-pages,runtime-heaps", "--"]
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

fn try_in(mode: Mode, name: &str, case: &Case) -> Result<(), String> {
    let folder = scratch();
    // A sanitizer's runtime must be the first library, so the runner leaves the shim out.
    let wants_shim = mode != Glibc && !is_sanitized(name);
    let mut command = case.command(&mode.prefix(name), folder.path());
    if wants_shim {
        command.envs([case_window()]);
        command.envs(mode.starts_late(name).then_some(("CASE_STARTS_LATE", "1")));
    }
    let outcome = command.finishes();
    let fault = match (passed(&outcome), Exception::find(name, mode)) {
        (false, Some(exception)) if exception.describes(&outcome) => return Ok(()),
        (false, Some(_)) => "the case failed, but not as its exception states",
        (false, None) => "the case failed",
        (true, Some(_)) => "the case is no longer an exception",
        _ if (allocator_of(&outcome) == Some(library())) != wants_shim => {
            "the wrong library served malloc"
        }
        _ if wants_shim && !mode.left_its_record(folder.path()) => "nothing was recorded",
        _ => return Ok(()),
    };
    Err(format!("{name}, {mode:?}: {fault}\n{outcome}"))
}

fn check(name: &str) {
    let case = Case::build("compat", name);
    let modes = [Glibc].into_iter().chain(Mode::UNDER_THE_SHIM);
    let failures: Vec<_> = modes.filter_map(|mode| try_in(mode, name, &case).err()).collect();
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

test_each_case!("compat", check, {
    contract {
        aligned_blocks_can_be_protected,
        aligned_blocks_every_size,
        aligned_blocks_very_many,
        aligned_family_contract,
        blocks_cross_every_way,
        calloc_after_any_reuse,
        calloc_after_locked_block,
        cfree_in_old_program,
        errno_kept_by_every_call,
        errno_kept_on_success,
        errno_kept_when_kernel_refuses,
        errno_set_for_bad_alignment,
        errno_set_on_failure,
        huge_alignment,
        libc_handle_malloc,
        libc_prefixed_aliases,
        libc_resizes_program_buffers,
        memalign_odd_alignment,
        oversized_request_refused,
        realloc_between_any_sizes,
        realloc_copies_linearly,
        realloc_to_zero_frees,
        small_block_alignment,
        usable_size_is_usable,
        zero_size_requests,
    }
    cpp {
        #[ignore = "needs a C++ compiler"]
        new_fails_when_exhausted,
        #[ignore = "needs a C++ compiler"]
        new_handler_retries,
        #[ignore = "needs a C++ compiler"]
        new_in_plugin_of_c_program,
        #[ignore = "needs a C++ compiler"]
        new_throws_bad_alloc,
        #[ignore = "needs a C++ compiler"]
        replaced_new_sees_all_forms,
        #[ignore = "needs a C++ compiler"]
        sized_delete_ignores_size,
    }
    fork {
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
        vfork_child_changes_itself,
        vfork_child_lowers_limit,
    }
    introspection {
        mallinfo_counts_all_threads,
        mallinfo_sees_small_leak,
        mallinfo_tracks_usage,
        malloc_reports_cover_all_threads,
        tuning_calls_accepted,
    }
    kernel {
        calloc_where_madvise_lies,
        clone_through_syscall,
        hooks_hear_of_every_discard,
        marks_end_with_their_block,
        raw_privilege_drop_leaves_no_root,
        trim_threshold_keeps_pages,
        userfaultfd_sees_only_own_faults,
    }
    limits {
        layout_legacy,
        layout_mostly_reserved,
        layout_one_gap_left,
        layout_reserves_64_tib,
        mlockall_after_growth,
        mlockall_before_growth,
        mlockall_small_footprint,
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
    }
    loader {
        #[ignore = "needs the sanitizer runtimes"]
        asan_program_runs,
        #[ignore = "needs gcc-multilib"]
        child_32_bit_is_quiet,
        deepbind_plugin_frees,
        deepbind_plugin_resizes,
        deepbind_under_denied_mprotect,
        dlmopen_plugin_has_own_libc,
        loader_locked_during_plain_calls,
        static_tls_plugin_loads,
    }
    memory {
        freed_memory_serves_other_sizes,
        large_block_is_as_new,
        large_free_returns_memory,
        malloc_trim_between_survivors,
        malloc_trim_covers_all_threads,
        malloc_trim_releases,
        mallopt_keeps_memory,
        many_threads_footprint,
        realloc_growth_peak,
        realloc_shrink_returns_memory,
        small_frees_return_memory,
        small_frees_return_memory_in_use,
        sparse_block_stays_sparse,
        sparse_blocks_of_many_sizes,
    }
    misuse {
        double_free_aborts,
        double_free_of_any_block,
        same_address_freed_again,
    }
    process {
        allocate_before_constructors,
        allocate_during_exit,
        daemon_reuses_descriptors,
        process_state_untouched,
        signals_and_spawn_during_allocation,
    }
    replacements {
        interposer_adds_headers,
        interposer_calls_libc_names,
        interposer_calls_next,
        interposer_is_minimal_allocator,
        interposer_is_whole_allocator,
        malloc_debug_keeps_working,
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
    }
    seccomp {
        seccomp_forbids_madvise,
        seccomp_after_growth,
        seccomp_inherited_from_service,
        seccomp_memory_calls_only,
        seccomp_then_fork,
        seccomp_with_threads,
        seccomp_without_libc,
    }
    start {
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
    }
    threads {
        cancellation_points_are_glibcs,
        exit_from_secondary_thread,
        main_thread_exits_first,
        malloc_stats_is_not_cancelled,
        minimal_stack_thread,
        thread_destructors_allocate,
        thread_keys_exhausted,
        thread_keys_many,
        thread_stacks_recycled,
        threads_reach_glibc_together,
    }
});

#[test]
fn the_manual_explains_every_exception() {
    let page = include_str!("../../docs/reference/compatibility.md");
    for Exception { case, .. } in EXCEPTIONS {
        assert!(page.contains(&format!("`{case}`")), "the manual must explain {case}");
    }
}

#[test]
fn the_published_table_has_every_case() {
    let table = include_str!("../../bench/results/compatibility.md");
    for name in case_names("compat") {
        let advice = "run `cargo bench -- --compatibility`";
        assert!(table.contains(&format!("| `{name}` |")), "{name} is not in the table; {advice}");
    }
}
