//! An arena that serves the threads of several seats.

use super::super::MIB;
use super::super::budget::SLACK;
use super::super::spans::Source;
use super::USUAL;
use super::program::{Habit, Program};

const SIZE: usize = 100_000;

/// One block in sixteen of 32 MiB survives.
fn with_gaps() -> Program {
    let mut program = Program::new(USUAL);
    (0..32 * MIB / SIZE).for_each(|_| program.allocate(SIZE, 16, Habit::Fills));
    (0..program.blocks.len()).rev().filter(|it| it % 16 != 0).for_each(|it| program.free(it));
    program
}

/// Takes blocks until one is refused, and returns their bytes.
fn exhaust(program: &mut Program, source: Source, habit: Habit) -> usize {
    let take = |_: &usize| program.allocate_from(source, SIZE, 16, habit).is_some();
    (0..1000).take_while(take).count() * SIZE
}

#[test]
fn idle_memory_is_given_out_until_the_arena_would_grow() {
    for source in [Source::Idle, Source::Loan] {
        let mut program = with_gaps();
        let before = program.kernel.faults;
        let taken = exhaust(&mut program, source, Habit::Fills);
        assert!((28 * MIB..34 * MIB).contains(&taken), "{source:?}: {taken}");
        assert!(program.kernel.faults - before < SIZE / 4096, "{source:?}");
    }
}

#[test]
fn only_the_arenas_own_threads_merge_its_cache() {
    let is_served = |source| {
        let mut program = Program::new(USUAL);
        // After this, glibc would leave all of these blocks untrimmed.
        program.allocate(4 * MIB, 16, Habit::Fills);
        program.free(0);
        program.trim();
        (0..8).for_each(|_| program.allocate(SIZE, 16, Habit::Fills));
        program.allocate(4 * MIB - 10 * SIZE, 16, Habit::Fills);
        let first = program.blocks[0].start;
        (0..8).rev().for_each(|index| program.free(index));
        program.allocate_from(source, 5 * SIZE, 16, Habit::Fills);
        program.blocks.iter().any(|block| block.start == first)
    };
    assert!(is_served(Source::Idle) && !is_served(Source::Loan));
}

#[test]
fn gaps_that_have_gone_back_are_not_idle_memory() {
    let mut program = with_gaps();
    program.trim();
    assert_eq!(exhaust(&mut program, Source::Idle, Habit::Fills), 0);
}

#[test]
fn inherited_pages_count_as_risk_only_for_another_seat() {
    let risk_for = |seat| {
        let mut program = with_gaps();
        program.seat = seat;
        (0..100).for_each(|_| program.allocate(SIZE, 16, Habit::TouchesStart));
        program.spans.ledger.totals().risk
    };
    let (own, other) = (risk_for(1), risk_for(2));
    assert!(other > own + 4 * MIB, "{other} and {own}");
}

#[test]
fn barely_used_blocks_do_not_collect_the_pages_that_another_seat_fills() {
    for (size, is_cached) in
        [20_000, SIZE, 600_000, 3 * MIB].into_iter().flat_map(|it| [(it, true), (it, false)])
    {
        let mut program = Program::new(USUAL);
        let turns = 300 * MIB / size;
        for _ in 0..turns {
            program.seat = 1;
            program.allocate(size, 16, Habit::Fills);
            program.free(program.blocks.len() - 1);
            if !is_cached {
                program.spans.flush(program.thresholds(), &mut program.kernel);
            }
            program.seat = 2;
            program.allocate(size, 16, Habit::TouchesStart);
        }
        let (resident, on_glibc) = (program.kernel.resident_bytes, turns * 4096 + size);
        assert!(resident < on_glibc * 5 / 4 + SLACK + 4 * MIB, "{size}: {resident}");
    }
}

#[test]
fn a_seat_keeps_its_own_pages_after_a_visit() {
    let risk_after = |visitor| {
        let mut program = with_gaps();
        program.seat = visitor;
        program.allocate(SIZE, 16, Habit::Fills);
        program.seat = 1;
        (0..100).for_each(|_| program.allocate(SIZE, 16, Habit::TouchesStart));
        program.spans.ledger.totals().risk
    };
    let (alone, visited) = (risk_after(1), risk_after(2));
    assert!(visited < alone + MIB, "{visited} and {alone}");
}

#[test]
fn seats_that_take_turns_strand_no_blocks_and_seldom_ask_the_kernel() {
    for (size, older_blocks, at_once) in
        [(20_000, 0, 1), (SIZE, 0, 1), (20_000, 1000, 1), (SIZE, 1000, 1), (20_000, 1000, 20)]
    {
        let mut program = Program::new(USUAL);
        (0..older_blocks).for_each(|_| program.allocate(size, 16, Habit::TouchesStart));
        let (used, calls) = (program.spans.ledger.totals().used, program.kernel.calls);
        for turn in 0..2000 {
            program.seat = 1 + (turn % 2) as u8;
            (0..at_once).for_each(|_| program.allocate(size, 16, Habit::TouchesStart));
            (0..at_once).for_each(|_| program.free(older_blocks));
        }
        let stranded = program.spans.ledger.totals().used - used;
        assert!(stranded < 3 * size * at_once, "{size} after {older_blocks}: {stranded}");
        let calls = program.kernel.calls - calls;
        assert!(calls < 100 * at_once, "{size} after {older_blocks}: {calls}");
    }
}
