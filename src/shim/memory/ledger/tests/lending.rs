//! Blocks that may lie only in memory that the arena holds already.

use super::super::MIB;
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
fn gaps_that_have_gone_back_are_not_idle_memory() {
    let mut program = with_gaps();
    program.trim();
    assert_eq!(exhaust(&mut program, Source::Idle, Habit::Fills), 0);
}

#[test]
fn only_a_loan_counts_as_risk_while_it_is_barely_used() {
    let risk_after = |source| {
        let mut program = with_gaps();
        (0..100)
            .for_each(|_| program.allocate_from(source, SIZE, 16, Habit::TouchesStart).unwrap());
        program.spans.ledger.totals().risk
    };
    let (own, lent) = (risk_after(Source::Idle), risk_after(Source::Loan));
    assert!(lent > own + 4 * MIB, "{lent} and {own}");
}
