//! The memory promise: at most 1.25 times glibc's resident memory, plus 64 MiB.
//!
//! Each case runs on glibc, and then under the shim where it is held to glibc's figures.
//! support/include/footprint.h has the details. `--nocapture` shows the figures.

mod background_thread;
mod core_files;
mod settings;
mod side_effects;

use crate::support::cases::{Case, allocator_of, passed, test_each_case};
use crate::support::{RUNNER, Run, case_window, library, scratch};

fn check(name: &str) {
    let (case, folder) = (Case::build("footprint", name), scratch());
    // glibc itself exceeds the limits that some cases set.
    let control = case.command(&["env"], folder.path()).finishes();
    assert!(matches!(control.status.code(), Some(0 | 1)), "{control}");
    println!("-- glibc\n{}", control.stderr);
    let fails = |prefix: &&[&str]| {
        let mut command = case.command(prefix, folder.path());
        command.env("CASE_ON_GLIBC", &control.stderr);
        let outcome = command.envs([case_window()]).finishes();
        println!("-- mishim {}, {}\n{}", prefix[1..].join(" "), outcome.status, outcome.stderr);
        !passed(&outcome) || allocator_of(&outcome) != Some(library())
    };
    let modes: [&[&str]; 2] = [&[RUNNER, "run", "--"], &[RUNNER, "run", "--boost", "--"]];
    assert_eq!(modes.into_iter().filter(fails).count(), 0, "{name} failed in that many modes");
}

test_each_case!("footprint", check, {
    bursts {
        burst_freed_in_random_order,
        bursts_at_every_size,
        bursts_in_several_threads,
        burst_then_heap_and_mapping_grow,
        burst_then_heap_grows_into_it,
        burst_then_mapping_of_its_own,
        cached_blocks_pin_no_heap,
        cached_spans_pin_no_heap,
        freed_blocks_stay_locked,
        gaps_between_mapped_blocks,
        idle_after_bursts,
        large_temporaries_then_other_work,
        many_quick_bursts,
        orderly_frees_leave_no_page,
        reserve_goes_after_a_sleep,
    }
    fork {
        child_frees_inherited_heap,
        child_of_a_parent_after_a_burst,
        child_writes_here_and_there,
        worker_keeps_sharing,
        workers_serve_large_requests,
    }
    reuse {
        barely_used_blocks_are_reused,
        blocks_of_another_thread_are_reused,
        calloc_table_in_loop,
        full_cache_gets_slack,
        handed_over_blocks_are_reused,
        handed_over_queues_stay_in_order,
        large_block_cache_is_reused,
        mixed_buffers_are_reused,
        passing_block_keeps_its_page,
        request_heap_is_reused,
        scattered_frees_serve_the_next_requests,
        scattered_rounds,
        seldom_filled_buffers_are_reused,
        slack_does_not_creep,
        zero_filled_blocks_are_reused,
    }
    sizes {
        block_tails_do_not_creep,
        blocks_as_large_as_their_alignment,
        just_past_a_size_class,
        mixed_phases,
        page_aligned_blocks,
        realloc_shrink_returns_tail,
        rounding_keeps_the_quarter,
        shrunk_step_by_step,
        shrunk_to_just_over_half,
        small_blocks_widely_aligned,
    }
    sparse {
        buffers_after_scratch_stay_sparse,
        burst_among_displaced_buffers,
        burst_between_sparse_buffers,
        burst_between_sparse_buffers_ends_slowly,
        dense_and_sparse_take_turns,
        full_block_then_sparse_one,
        full_blocks_grow_sparse_tails,
        full_buffers_replaced_by_sparse,
        full_buffers_reserve_more,
        many_barely_used_blocks_end,
        one_buffer_in_eight_is_full,
        one_byte_in_every_huge_page,
        read_blocks_grow_among_threads,
        short_full_blocks_among_sparse,
        sparse_after_full_of_the_same_size,
        sparse_beside_dense_at_every_size,
        sparse_blocks_are_filled_later,
        sparse_blocks_are_moved,
        sparse_heap_grows_beside_spare_memory,
        sparse_blocks_of_many_sizes_grow,
        sparse_borrowers_pin_no_gaps,
        sparse_buffers_after_spike,
        sparse_buffers_among_small_blocks,
        sparse_buffers_in_many_threads,
        sparse_large_blocks_are_resized,
        sparse_owners_follow_full_ones,
        sparse_short_blocks_pin_no_gaps,
        sparse_thread_follows_a_full_one,
        sparse_where_dense_blocks_were,
    }
    survivors {
        cache_drops_and_refills,
        khugepaged_finds_nothing_to_refill,
        many_threads_drop_their_caches,
        shifting_sizes_with_survivors,
        sizes_shift_beside_sparse_buffers,
        survivors_are_freed_at_last,
        survivors_beside_a_thread,
        survivors_do_not_pin,
        trim_between_survivors,
        trim_reaches_early_sleepers,
        trim_reaches_sleeping_threads,
        trim_stays_trimmed,
        trimmed_at_every_size,
    }
    threads {
        busy_owner_reuses_emptied_pages,
        busy_threads_stay_small,
        cached_blocks_pin_nothing,
        crowd_leaves_nothing_in_commons,
        crowd_swaps_blocks,
        detached_threads_leave_nothing,
        exited_threads_leave_results,
        first_large_block_goes_back,
        freed_after_owners_exit,
        freed_while_many_owners_sleep,
        freed_while_owner_sleeps,
        growing_threads_borrow_idle_gaps,
        idle_threads_after_spike,
        last_frees_wait_in_no_batch,
        mixed_sizes_freed_after_owners_exit,
        parked_workers_grew_strings,
        peaks_meet_by_chance,
        pool_threads_take_turns,
        records_of_ended_threads_pin_nothing,
        roomy_buffers_are_filled_at_last,
        sleepers_freed_one_size,
        sleepers_keep_one_block_of_each_size,
        sleeping_pool_keeps_nothing,
        successors_fill_the_gaps_of_ended_threads,
        threads_free_and_exit,
        threads_shrink_roomy_buffers,
        two_thousand_threads,
        workers_are_never_idle,
        workers_wake_again_and_again,
    }
    zeroed {
        calloc_after_a_spike,
        calloc_after_sparse_blocks,
        calloc_again_stays_untouched,
        calloc_repeated_at_every_size,
    }
});
