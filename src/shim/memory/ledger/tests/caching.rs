//! Which freed spans wait unmerged, and when they stop.

use super::super::MIB;
use super::USUAL;
use super::fake_kernel::Machine;
use super::program::{Habit, Program};

/// Takes blocks of each group of sizes together, and frees them. Returns whether all stayed `used`.
fn is_cached_throughout(program: &mut Program, groups: &[&[usize]], habit: Habit) -> bool {
    let used = |program: &Program| program.spans.ledger.totals().used;
    let (before, mut is_steady) = (used(program), true);
    for sizes in groups {
        sizes.iter().for_each(|&size| program.allocate(size, 16, habit));
        is_steady &= used(program) == before;
        sizes.iter().for_each(|_| program.free(program.blocks.len() - 1));
        is_steady &= used(program) == before;
    }
    is_steady
}

fn after_loop(machine: Machine, groups: &[&[usize]], habit: Habit) -> Program {
    let mut program = Program::new(machine);
    (0..8).for_each(|_| _ = is_cached_throughout(&mut program, groups, habit));
    program
}

#[test]
fn a_loop_over_barely_used_blocks_of_any_length_leaves_the_pages_alone() {
    let loops: [&[&[usize]]; 3] = [
        &[&[12 * MIB]],
        &[&[12 * MIB, 6 * MIB, 4 * MIB]],
        &[&[9 * MIB], &[9000], &[2 * MIB], &[300_000], &[5 * MIB]],
    ];
    for groups in loops {
        let mut program = after_loop(USUAL, groups, Habit::TouchesStart);
        let before = program.kernel.calls;
        assert!(is_cached_throughout(&mut program, groups, Habit::TouchesStart), "{groups:?}");
        assert_eq!(program.kernel.calls, before);
    }
}

#[test]
fn lengths_that_never_repeat_get_no_extra_room() {
    let mut program = after_loop(USUAL, &[&[20 * MIB]], Habit::TouchesStart);
    program.trim();
    for turn in 0..50 {
        is_cached_throughout(&mut program, &[&[5 * MIB + turn * 100_000]], Habit::TouchesStart);
        assert_eq!(program.spans.cached_surplus(), 0);
    }
}

#[test]
fn extra_room_lasts_for_one_period() {
    let mut program = after_loop(USUAL, &[&[12 * MIB]], Habit::TouchesStart);
    assert!(program.spans.cached_surplus() >= 8 * MIB);
    program.end_period();
    assert_eq!(program.spans.cached_surplus(), 0);
}

#[test]
fn barely_used_blocks_stay_cached_only_while_they_are_reused() {
    let groups: &[&[usize]] = &[&[50_000; 200]];
    let mut program = after_loop(USUAL, groups, Habit::TouchesStart);
    for _ in 0..3 {
        program.end_period();
        assert!(is_cached_throughout(&mut program, groups, Habit::TouchesStart));
    }
    (0..2).for_each(|_| program.end_period());
    assert_eq!(program.spans.ledger.totals().used, 0);
}

#[test]
fn a_long_block_that_is_filled_is_not_cached() {
    assert_eq!(after_loop(USUAL, &[&[12 * MIB]], Habit::Fills).spans.ledger.totals().used, 0);
}

#[test]
fn a_loop_that_compresses_and_expands_keeps_the_blocks_of_both() {
    let groups: &[&[usize]] = &[&[6000, 65_536, 65_536, 65_536, 65_536], &[7200, 32_768]];
    assert!(is_cached_throughout(
        &mut after_loop(USUAL, groups, Habit::Fills),
        groups,
        Habit::Fills
    ));
}

#[test]
fn a_long_cached_block_counts_as_surplus_and_is_checked_as_it_merges() {
    let small_pages = Machine { has_huge_pages: false, ..USUAL };
    let mut program = after_loop(small_pages, &[&[20 * MIB]], Habit::TouchesStart);
    assert!(is_cached_throughout(&mut program, &[&[20 * MIB]], Habit::Fills));
    assert!(program.spans.cached_surplus() >= 16 * MIB);
    assert!(program.spans.ledger.knows_what_is_resident());
    program.spans.flush(program.thresholds(), &mut program.kernel);
    assert!(!program.spans.ledger.knows_what_is_resident());
    assert_eq!(program.spans.cached_surplus(), 0);
}

#[test]
fn cached_blocks_pin_no_long_gaps() {
    for is_shrunk in [false, true] {
        let mut program = after_loop(USUAL, &[&[16 * MIB]], Habit::Fills);
        for _ in 0..15 {
            program.allocate(3 * MIB, 16, Habit::Fills);
            program.allocate(8000, 16, Habit::Fills);
        }
        let free = |program: &mut Program, is_chosen: fn(usize) -> bool| {
            while let Some(index) = program.blocks.iter().position(|it| is_chosen(it.len())) {
                program.free(index);
            }
        };
        if is_shrunk {
            free(&mut program, |length| length < MIB);
            (0..15).for_each(|index| program.resize(index, 8000));
        } else {
            free(&mut program, |length| length > MIB);
            free(&mut program, |_| true);
        }
        let used = program.spans.ledger.totals().used;
        assert!(used <= if is_shrunk { 15 * 12_288 } else { 0 }, "{used}");
    }
}

#[test]
fn cached_arrays_do_not_hide_the_gap_that_fits_best() {
    let mut program = Program::new(USUAL);
    // After this, glibc would not map them apart.
    program.allocate(20 * MIB, 16, Habit::Fills);
    program.free(0);
    (0..13).for_each(|_| program.allocate(MIB + MIB / 4, 16, Habit::Fills));
    let lowest = program.blocks[0].start;
    // This leaves a long gap, and a shorter one of which some is cached.
    [11, 10, 9, 8, 7, 6, 3, 2, 1, 0].map(|it| program.blocks[it].clone()).iter().for_each(
        |block| {
            program.free(program.blocks.iter().position(|it| it == block).unwrap());
        },
    );
    program.allocate(4 * MIB + MIB / 2, 16, Habit::Fills);
    assert_eq!(program.blocks.last().unwrap().start, lowest);
}

#[test]
fn a_barely_used_block_leaves_no_advice_for_the_next_to_touch() {
    let mut program = Program::new(USUAL);
    [30, 20, 9].iter().for_each(|size| program.allocate(size * MIB, 16, Habit::TouchesStart));
    program.free(0);
    (0..20).for_each(|_| program.allocate(MIB + MIB / 4, 16, Habit::TouchesStart));
    assert!(program.kernel.resident_bytes < MIB, "{}", program.kernel.resident_bytes);
}
