//! Random histories, played against a fake kernel: nothing live is harmed, and memory, refaults and
//! the work of each call stay within bounds.

mod caching;
mod fake_kernel;
mod program;
mod sharing;

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use super::{MIB, PAGE_BYTES, RANGE_BYTES, Use};
use crate::shim::mimalloc::layout::SLICE_BYTES;
use fake_kernel::{FakeKernel, Machine};
use program::{Habit, Program};

const USUAL: Machine = Machine { page_bytes: PAGE_BYTES, has_huge_pages: true, can_see: true };
const HABITS: &[Habit] = &[
    Habit::Fills,
    Habit::TouchesStart,
    Habit::FillsLater,
    Habit::FillsCalloc,
    Habit::TouchesCalloc,
];

pub fn seeded(cases: u32) -> ProptestConfig {
    ProptestConfig {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        max_shrink_iters: 32,
        ..ProptestConfig::default()
    }
}

fn machines() -> impl Strategy<Value = Machine> {
    prop_oneof![
        3 => Just(USUAL),
        1 => Just(Machine { can_see: false, ..USUAL }),
        1 => Just(Machine { has_huge_pages: false, ..USUAL }),
        1 => Just(Machine { page_bytes: 16 << 10, has_huge_pages: false, ..USUAL }),
    ]
}

/// The heap grows to a size with blocks of one kind, is churned, and loses a share of its blocks.
#[derive(Clone, Copy, Debug)]
struct Phase {
    /// Sizes lie between these powers of two.
    doublings: (u32, u32),
    habit: Habit,
    mib: usize,
    freed_percent: usize,
    seed: u64,
}

fn phases(habits: &'static [Habit]) -> impl Strategy<Value = Phase> {
    (12..24u32, 1..6u32, select(habits), 8..200usize, select(&[0, 50, 97, 100]), any::<u64>())
        .prop_map(|(least, spread, habit, mib, freed_percent, seed)| Phase {
            doublings: (least, (least + spread).min(25)),
            habit,
            mib,
            freed_percent,
            seed,
        })
}

impl Phase {
    fn size(self, random: &mut fastrand::Rng) -> usize {
        let least = 1usize << random.u32(self.doublings.0..self.doublings.1);
        random.usize(least..2 * least)
    }

    /// `look` is called after each allocation.
    fn play(self, program: &mut Program, mut look: impl FnMut(&mut Program)) {
        let random = &mut fastrand::Rng::with_seed(self.seed);
        let mut allocated = 0;
        while allocated < 2 * self.mib * MIB {
            while program.spans.live_bytes() > self.mib * MIB {
                program.free(random.usize(..program.blocks.len()));
            }
            let size = self.size(random);
            program.allocate(size, 16, self.habit);
            allocated += size;
            look(program);
        }
        for _ in 0..program.blocks.len() * self.freed_percent / 100 {
            program.free(random.usize(..program.blocks.len()));
        }
    }
}

#[test]
fn a_long_block_keeps_its_huge_pages_while_short_ones_prepare_its_filling() {
    let mut program = Program::new(USUAL);
    program.allocate(22 * MIB, 16, Habit::Fills);
    let before = program.kernel.faults;
    for _ in 0..4 {
        program.allocate(22 * MIB, 16, Habit::TouchesStart);
        let long = program.blocks.last().unwrap().clone();
        (0..40).for_each(|_| program.allocate(64 << 10, 16, Habit::Fills));
        program.kernel.write(long);
    }
    assert!(program.kernel.faults - before < 200, "{}", program.kernel.faults - before);
}

#[test]
fn arrays_that_are_allocated_together_keep_their_huge_pages() {
    let mut program = Program::new(USUAL);
    for _ in 0..3 {
        (0..3).for_each(|_| program.allocate(12 * MIB, 16, Habit::FillsLater));
        program.blocks.iter().for_each(|block| program.kernel.write(block.clone()));
    }
    assert!(program.kernel.faults < 2500, "{}", program.kernel.faults);
}

/// The faults that filling the latest blocks takes.
fn faults_of_filling(program: &mut Program, count: usize) -> usize {
    let before = program.kernel.faults;
    program.blocks.iter().rev().take(count).for_each(|block| program.kernel.write(block.clone()));
    program.kernel.faults - before
}

#[test]
fn a_review_spares_a_new_long_block_for_one_period() {
    for (periods, is_spared) in [(1, true), (2, false)] {
        let mut program = Program::new(USUAL);
        program.allocate(12 * MIB, 16, Habit::FillsLater);
        (0..periods).for_each(|_| program.end_period());
        assert_eq!(faults_of_filling(&mut program, 1) < 1100, is_spared);
    }
}

#[test]
fn long_blocks_get_huge_pages_among_barely_used_short_ones() {
    let mut program = Program::new(USUAL);
    let mut faults = 0;
    for _ in 0..6 {
        (0..100).for_each(|_| program.allocate(256 << 10, 16, Habit::TouchesStart));
        assert!(program.spans.ledger.density().is_sparse());
        program.allocate(20 * MIB, 16, Habit::FillsLater);
        faults += faults_of_filling(&mut program, 1);
    }
    assert!(faults < 6 * 1100, "{faults}");
}

#[test]
fn an_unfilled_first_table_does_not_end_the_stake() {
    let mut program = Program::new(USUAL);
    program.allocate(300 << 10, 16, Habit::FillsLater);
    program.allocate(MIB + (600 << 10), 16, Habit::FillsLater);
    let faults = |program: &mut Program| {
        program.allocate(400 << 10, 16, Habit::FillsLater);
        faults_of_filling(program, 2)
    };
    let faults: usize = (0..20).map(|_| faults(&mut program)).sum();
    assert!(faults < 100, "{faults}");
}

#[test]
fn long_blocks_that_are_a_third_full_keep_the_stake() {
    let mut program = Program::new(USUAL);
    program.allocate(2 * MIB, 16, Habit::Fills);
    let before = program.kernel.faults;
    for _ in 0..18 {
        program.allocate(MIB + MIB / 2, 16, Habit::FillsLater);
        let block = program.blocks.last().unwrap().clone();
        program.kernel.write(block.start..block.start + block.len() / 3);
    }
    assert!(program.kernel.faults - before < 600, "{}", program.kernel.faults - before);
}

#[test]
fn the_sources_of_copies_are_populated_only_within_the_budget() {
    let mut program = Program::new(Machine { has_huge_pages: false, ..USUAL });
    (0..4000).for_each(|_| program.allocate(60 << 10, 16, Habit::TouchesStart));
    let read: Vec<_> = (0..4000).map(|index| program.grow_by_copying(index, 200 << 10)).collect();
    assert!(read[..400].iter().all(|&absent| absent == 0));
    let surplus = program.kernel.resident_bytes - program.kernel.needed_bytes;
    assert!(surplus <= 48 * MIB, "{} MiB", surplus / MIB);
    program.check_books();
}

#[test]
fn a_populated_page_that_has_lost_its_markers_does_not_pass_for_written() {
    let mut program = Program::new(Machine { has_huge_pages: false, ..USUAL });
    program.allocate(MIB, 16, Habit::TouchesStart);
    let (ledger, block) = (&mut program.spans.ledger, program.blocks[0].clone());
    let index = ledger.index_of(block.end);
    (ledger.range_mut(index).probes, ledger.range_mut(index).marked) = ([2; _], u8::MAX);
    ledger.before_copy(&block, &mut program.kernel);
    let risk = ledger.totals().risk;
    ledger.measure(index, &mut program.kernel);
    assert_eq!((ledger.totals().risk, risk >= MIB / 2), (risk, true));
}

#[test]
fn long_blocks_that_are_barely_used_are_seldom_audited() {
    let mut program = Program::new(USUAL);
    (0..10).for_each(|_| program.allocate(8 * MIB, 16, Habit::TouchesStart));
    let before = program.kernel.calls;
    (0..100).for_each(|_| program.allocate(8 * MIB, 16, Habit::TouchesStart));
    assert!(program.kernel.calls - before < 30, "{}", program.kernel.calls - before);
}

#[test]
fn filled_blocks_soon_get_huge_pages_after_many_barely_used_ones() {
    for size in [100 << 10, 600 << 10, MIB, 3 * MIB, 8 * MIB] {
        let mut program = Program::new(USUAL);
        let mut allocate = |mib: usize, habit| {
            let before = program.kernel.faults;
            (0..mib * MIB / size).for_each(|_| program.allocate(size, 16, habit));
            program.kernel.faults - before
        };
        allocate(400, Habit::TouchesStart);
        allocate(48, Habit::Fills);
        let faults = allocate(48, Habit::Fills);
        assert!(faults < 100, "{faults} for {size}");
    }
}

#[test]
fn old_contents_do_not_make_an_unfilled_array_look_sparse() {
    let mut program = Program::new(USUAL);
    program.allocate(100 << 10, 16, Habit::Fills);
    program.free(0);
    (0..3).for_each(|_| program.allocate(12 * MIB, 16, Habit::FillsLater));
    let faults = faults_of_filling(&mut program, 3);
    assert!(faults < 2500, "{faults}");
}

#[test]
fn filled_blocks_are_noticed_at_any_regular_place_among_sparse_ones() {
    for filled in 0..4 {
        let mut program = Program::new(USUAL);
        (0..1600).for_each(|_| program.allocate(256 << 10, 16, Habit::TouchesStart));
        assert!(program.spans.ledger.knows_what_is_resident());
        let mut turns = program.blocks.clone().into_iter().enumerate().rev();
        let is_noticed = turns.any(|(index, block)| {
            if index % 4 == filled {
                program.kernel.write(block);
            }
            program.free(index);
            !program.spans.ledger.knows_what_is_resident()
        });
        assert!(is_noticed, "{filled}");
    }
}

#[test]
fn long_blocks_that_are_not_filled_get_no_credit() {
    let (untouched, barely_used) = (Habit::FillsLater, Habit::TouchesStart);
    for blocks in [[(8 * MIB, untouched); 2], [(MIB, barely_used), (300 << 10, barely_used)]] {
        let mut program = Program::new(USUAL);
        (0..70).for_each(|_| program.allocate(10 * MIB, 16, Habit::Fills));
        while program.spans.live_bytes() < 900 * MIB {
            blocks.iter().for_each(|&(size, habit)| program.allocate(size, 16, habit));
        }
        let risk = program.spans.ledger.totals().risk;
        assert!(risk <= 48 * MIB, "{} MiB", risk / MIB);
    }
}

/// Resident, although the totals do not say so.
fn unseen_bytes(program: &Program) -> usize {
    let totals = program.spans.ledger.totals();
    let known = totals.backed + totals.kept + totals.risk + totals.spare;
    program.kernel.resident_bytes.saturating_sub(known)
}

#[test]
fn the_totals_follow_a_heap_that_refills_its_discarded_gaps() {
    let mut program = Program::new(USUAL);
    (0..10_000).for_each(|_| program.allocate(6000, 16, Habit::Fills));
    (0..10_000).rev().filter(|index| index % 50 != 0).for_each(|index| program.free(index));
    program.trim();
    (0..9000).for_each(|_| program.allocate(6000, 16, Habit::Fills));
    let unseen = unseen_bytes(&program);
    assert!(unseen <= 6 * MIB, "{} MiB", unseen / MIB);
}

#[test]
fn the_totals_follow_a_sparse_heap_while_much_is_idle_elsewhere() {
    for (buffer, size) in [(1_150_000, 20_000), (1_770_000, 10_000), (300_000, 50_000)] {
        let mut program = Program::new(USUAL);
        program.allocate(20 * MIB, 16, Habit::TouchesStart);
        program.free(0);
        (0..300 * MIB / buffer).for_each(|_| program.allocate(buffer, 16, Habit::TouchesStart));
        program.is_tight = true;
        (0..100 * MIB / size).for_each(|_| program.allocate(size, 16, Habit::Fills));
        let unseen = unseen_bytes(&program);
        assert!(unseen <= 12 * MIB, "{} MiB among buffers of {buffer}", unseen / MIB);
        assert!(program.most_calls <= 128, "{} system calls", program.most_calls);
    }
}

#[test]
fn filled_blocks_in_the_gaps_of_barely_used_ones_are_seen_as_they_are_freed() {
    let mut program = Program::new(USUAL);
    program.allocate(20 * MIB, 16, Habit::TouchesStart);
    program.free(0);
    (0..300).for_each(|_| program.allocate(1_900_000, 16, Habit::TouchesStart));
    // The last stays, and keeps the gap from being the top of the heap.
    program.blocks.reverse();
    (1..300).rev().for_each(|index| program.free(index));
    (0..25).for_each(|_| program.allocate(8_000_000, 16, Habit::Fills));
    (1..=25).rev().for_each(|index| program.free(index));
    let unseen = unseen_bytes(&program);
    assert!(unseen <= 12 * MIB, "{} MiB", unseen / MIB);
}

#[test]
fn growing_a_block_in_place_writes_nothing_at_its_old_end() {
    let mut program = Program::new(USUAL);
    program.allocate(4 * MIB, 16, Habit::Fills);
    program.resize(0, MIB + 100);
    let (block, order, thresholds) =
        (program.blocks[0].clone(), program.order(false), program.thresholds());
    let handout =
        program.spans.resize(block.start, 8 * MIB, order, thresholds, &mut program.kernel);
    assert!(handout.unwrap().stale.iter().all(|bytes| bytes.is_empty()));
}

#[test]
fn minor_threads_reuse_what_lies_behind_a_new_huge_page() {
    let mut kernel = FakeKernel::new(USUAL);
    let mut ledger = super::Ledger::new(kernel.addresses.clone());
    let mut take = |ledger: &mut super::Ledger, expected| {
        let start = ledger.take_slice(expected, &mut kernel, |_| Some(SLICE_BYTES)).unwrap().start;
        kernel.write(start..start + SLICE_BYTES);
        start
    };
    // These fill the first range, and begin a huge page in the second.
    (0..30).for_each(|_| _ = take(&mut ledger, Use::Light));
    (0..8).for_each(|_| _ = take(&mut ledger, Use::Full));
    for _ in 0..200 {
        let slices: Vec<_> = (0..8).map(|_| take(&mut ledger, Use::Minor)).collect();
        slices.into_iter().for_each(|start| ledger.give_slice(start));
    }
    assert!(kernel.resident_bytes <= 20 * MIB, "{} MiB", kernel.resident_bytes / MIB);
}

#[test]
fn the_holes_of_a_freed_slice_count_as_growth_when_it_is_taken_again() {
    let mut kernel = FakeKernel::new(USUAL);
    let mut ledger = super::Ledger::new(kernel.addresses.clone());
    let start = ledger.take_slice(Use::Light, &mut kernel, |_| Some(SLICE_BYTES)).unwrap().start;
    let holes = super::holes::Holes { bits: 0b0111_1100_0000_1110, shift: 12 };
    ledger.note_holes(start, holes);
    ledger.give_slice(start);
    ledger.take_news();
    assert_eq!(ledger.totals().kept, SLICE_BYTES - holes.bytes());
    let again = ledger.take_slice(Use::Full, &mut kernel, |_| None).unwrap();
    assert_eq!((again.start, again.is_zero, again.absent), (start, false, holes.bytes()));
    assert_eq!(ledger.news().fresh, holes.bytes());
}

proptest! {
    #![proptest_config(seeded(48))]

    /// The fake kernel and the program make most of the checks.
    #[test]
    fn no_call_harms_a_live_block(machine in machines(), phase in phases(HABITS)) {
        let (mut program, random) = (Program::new(machine), &mut fastrand::Rng::with_seed(phase.seed));
        for turn in 0..600 {
            let index = random.usize(..program.blocks.len().max(1));
            match random.usize(..100) {
                _ if program.spans.live_bytes() > phase.mib * MIB => program.free(index),
                0..30 if !program.blocks.is_empty() => program.free(index),
                30..45 if !program.blocks.is_empty() => program.resize(index, phase.size(random)),
                45..50 => program.end_period(),
                53..58 if !program.blocks.is_empty() => {
                    program.grow_by_copying(index, program.blocks[index].len() + 5000);
                }
                50 => program.trim(),
                51 if turn > 400 => program.unmap_free_pages(),
                52 => program.check_books(),
                choice => {
                    let alignment = if choice > 90 { 1 << random.u32(4..=16) } else { 16 };
                    program.allocate(phase.size(random), alignment, *random.choice(HABITS).unwrap());
                }
            }
        }
        program.check_books();
    }

    /// glibc holds at least what the program has written.
    #[test]
    fn memory_and_the_work_of_each_call_are_bounded(
        machine in machines(),
        history in prop::collection::vec(phases(HABITS), 1..4),
    ) {
        let mut program = Program::new(machine);
        let (mut most_needed, mut most_resident) = (0, 0);
        for phase in history {
            phase.play(&mut program, |program| {
                let needed = program.kernel.needed_bytes * machine.page_bytes / PAGE_BYTES;
                most_needed = most_needed.max(needed.min(program.kernel.resident_bytes));
                most_resident = most_resident.max(program.kernel.resident_bytes);
            });
            program.kernel.collapse();
            most_resident = most_resident.max(program.kernel.resident_bytes);
            prop_assert!(most_resident <= most_needed + most_needed / 4 + 50 * MIB,
                "{} MiB for {}", most_resident / MIB, most_needed / MIB);
        }
        (0..5).for_each(|_| program.end_period());
        program.kernel.collapse();
        let used = program.spans.ledger.totals().used;
        prop_assert!(program.kernel.resident_bytes <= used + used / 3 + RANGE_BYTES);
        prop_assert!(program.most_calls <= 128, "{} system calls", program.most_calls);
        prop_assert!(program.most_calls_in_step <= 400, "{}", program.most_calls_in_step);
    }

    #[test]
    fn a_heap_that_is_refilled_in_each_period_is_faulted_once(
        machine in machines(),
        phase in phases(&[Habit::Fills, Habit::FillsCalloc]),
    ) {
        let mut program = Program::new(machine);
        let mut faults_in_turn = || {
            let before = program.kernel.faults;
            Phase { freed_percent: 100, mib: phase.mib / 2, ..phase }.play(&mut program, |_| ());
            program.end_period();
            program.kernel.faults - before
        };
        (0..2).for_each(|_| _ = faults_in_turn());
        let later: usize = (0..4).map(|_| faults_in_turn()).sum();
        prop_assert!(later * PAGE_BYTES <= phase.mib * MIB / 8, "{later} faults");
    }

    #[test]
    fn a_heap_that_is_filled_gets_huge_pages(phase in phases(&[Habit::Fills])) {
        let mut program = Program::new(USUAL);
        phase.play(&mut program, |_| ());
        prop_assert!(program.kernel.faults * PAGE_BYTES <= 8 * MIB, "{}", program.kernel.faults);
    }

    #[test]
    fn slices_are_reused_before_the_heap_grows_and_go_back_with_age(
        machine in machines(),
        seed in any::<u64>(),
        most in 16..2000usize,
    ) {
        let (mut kernel, random) = (FakeKernel::new(machine), &mut fastrand::Rng::with_seed(seed));
        let (mut ledger, mut slices) = (super::Ledger::new(kernel.addresses.clone()), Vec::new());
        for _ in 0..4 {
            while slices.len() < most {
                let expected = if random.bool() { Use::Full } else { Use::Light };
                let slice = ledger.take_slice(expected, &mut kernel, |_| Some(SLICE_BYTES)).unwrap();
                let bytes = slice.start..slice.start + SLICE_BYTES;
                prop_assert!(kernel.is_free(&bytes) && (!slice.is_zero || kernel.is_zero(bytes.clone())));
                kernel.live.insert(bytes.start, bytes.end);
                kernel.write(bytes);
                slices.push(slice.start);
            }
            prop_assert!(kernel.resident_bytes <= most * SLICE_BYTES + 2 * RANGE_BYTES);
            random.shuffle(&mut slices);
            for start in slices.drain(most / 16..) {
                kernel.live.remove(&start);
                ledger.give_slice(start);
            }
        }
        for _ in 0..5 {
            ledger.begin_period(false);
            while ledger.release_next_aged(&mut super::Effort(0), &mut kernel) {}
        }
        kernel.collapse();
        prop_assert!(kernel.resident_bytes <= slices.len() * SLICE_BYTES + RANGE_BYTES);
    }
}
