//! A program with one arena, on the fake kernel. Each call checks what a caller can rely on.

use std::ops::Range;

use super::super::budget::{Budget, Room, SLACK};
use super::super::range::{Pages, Totals, WORD_BYTES};
use super::super::spans::{NotLive, Shape, Source, Spans, Thresholds, block_bytes};
use super::super::{Effort, Kernel, Order};
use super::fake_kernel::{FakeKernel, Machine};

/// What the program does with a new block.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Habit {
    Fills,
    TouchesStart,
    FillsLater,
    FillsCalloc,
    TouchesCalloc,
}

pub struct Program {
    pub spans: Box<Spans>,
    pub kernel: FakeKernel,
    pub blocks: Vec<Range<usize>>,
    pub seat: u8,
    pub is_tight: bool,
    largest_mapped: usize,
    /// The most system calls that one call of the program, and one step of ageing, has made.
    pub most_calls: usize,
    pub most_calls_in_step: usize,
}

impl Program {
    pub fn new(machine: Machine) -> Self {
        let (mut spans, kernel) = (Box::new(Spans::NOWHERE), FakeKernel::new(machine));
        spans.place(kernel.addresses.clone());
        let blocks = Vec::new();
        Self {
            spans,
            kernel,
            blocks,
            seat: 1,
            is_tight: false,
            largest_mapped: 0,
            most_calls: 0,
            most_calls_in_step: 0,
        }
    }

    pub fn thresholds(&self) -> Thresholds {
        Thresholds::after_freeing_mapped(self.largest_mapped)
    }

    pub fn order(&self, is_zeroed: bool) -> Order {
        let totals = Totals { risk: self.spans.cached_surplus(), ..self.spans.ledger.totals() };
        let budget = Budget { totals, ..Budget::default() };
        let room = Room {
            most_risk: budget.allowance(),
            credit: budget.credit(),
            stake: Budget { totals: self.spans.ledger.totals(), ..budget }.stake(),
            may_discard: true,
            is_tight: self.is_tight,
        };
        Order { is_zeroed, thread: 1, room }
    }

    fn call<T>(&mut self, work: impl FnOnce(&mut Spans, Thresholds, &mut FakeKernel) -> T) -> T {
        let (before, thresholds) = (self.kernel.calls, self.thresholds());
        let result = work(&mut self.spans, thresholds, &mut self.kernel);
        self.most_calls = self.most_calls.max(self.kernel.calls - before);
        result
    }

    pub fn allocate(&mut self, size: usize, alignment: usize, habit: Habit) {
        self.allocate_from(Source::Any, size, alignment, habit).unwrap();
    }

    pub fn allocate_from(
        &mut self,
        source: Source,
        size: usize,
        alignment: usize,
        habit: Habit,
    ) -> Option<()> {
        let shape =
            Shape { bytes: block_bytes(size, alignment), alignment, room: 0, seat: self.seat };
        let order = self.order(matches!(habit, Habit::FillsCalloc | Habit::TouchesCalloc));
        let handout = self.call(|spans, thresholds, kernel| {
            let reused = spans.reuse(shape, order.is_zeroed);
            reused.or_else(|| spans.allocate(shape, source, order, thresholds, kernel))
        })?;
        let block = handout.block.clone();
        self.kernel.would_glibc_clear = size < self.thresholds().mapping;
        assert_eq!(handout.finish(&mut self.kernel), block.start);
        assert!(block.len() >= size && block.start.is_multiple_of(alignment));
        assert!(self.kernel.is_free(&block), "{block:x?} overlaps another");
        assert!(!order.is_zeroed || self.kernel.is_zero(block.clone()), "{block:x?} is not zero");
        self.kernel.live.insert(block.start, block.end);
        let touched = match habit {
            Habit::Fills | Habit::FillsCalloc => size,
            Habit::TouchesStart | Habit::TouchesCalloc => 64,
            Habit::FillsLater => 0,
        };
        self.kernel.write(block.start..block.start + touched);
        self.blocks.push(block);
        Some(())
    }

    pub fn free(&mut self, index: usize) {
        let block = self.blocks.swap_remove(index);
        self.kernel.live.remove(&block.start);
        let free = |spans: &mut Spans, thresholds, kernel: &mut _| {
            let budget = Budget { totals: spans.ledger.totals(), ..Budget::default() };
            let uncached = spans.free(block.start, thresholds)?;
            let release = |freed| spans.release(freed, || budget.most_cached(), thresholds, kernel);
            Ok(uncached.map_or(0, release))
        };
        self.largest_mapped = self.call(free).unwrap().max(self.largest_mapped);
        assert_eq!(self.call(free), Err(NotLive));
    }

    /// Resizes a block if there is room where it is, and fills what that adds.
    pub fn resize(&mut self, index: usize, size: usize) {
        let (old, order) = (self.blocks[index].clone(), self.order(false));
        let new = old.start..old.start + block_bytes(size, 1);
        self.kernel.live.insert(old.start, old.end.min(new.end));
        let resized = self.call(|spans, thresholds, kernel| {
            spans.resize(old.start, new.len(), order, thresholds, kernel)
        });
        let Some(handout) = resized else { return assert!(new.end > old.end) };
        handout.finish(&mut self.kernel);
        assert!(new.end <= old.end || self.kernel.is_free(&(old.end..new.end)));
        self.kernel.live.insert(new.start, new.end);
        self.kernel.write(old.end.min(new.end)..new.end);
        self.blocks[index] = new;
    }

    /// Copies a block to a longer one as `realloc` does among threads. Returns how many absent pages it read.
    pub fn grow_by_copying(&mut self, index: usize, size: usize) -> usize {
        let (source, page) = (self.blocks[index].clone(), self.kernel.page_bytes());
        self.allocate(size, 16, Habit::FillsLater);
        let start = self.blocks.last().unwrap().start;
        let budget = Budget { totals: self.spans.ledger.totals(), ..Budget::default() };
        if source.len() <= budget.most_populated() {
            self.spans.ledger.before_copy(&source, &mut self.kernel);
        }
        let pages = source.clone().step_by(page);
        let count = pages.filter(|&it| self.kernel.is_resident(it) == Some(false)).count();
        self.kernel.write(start..start + source.len());
        self.spans.ledger.note_written(&(start..start + source.len()), page);
        self.free(index);
        count
    }

    /// What a round does for this arena.
    pub fn end_period(&mut self) {
        let thresholds = self.thresholds();
        self.spans.age_cache(thresholds, &mut self.kernel);
        self.spans.ledger.review(&mut Effort(0), &mut self.kernel);
        self.spans.ledger.begin_period(false);
        let mut goes_on = true;
        while goes_on {
            let (effort, before) = (&mut Effort(600), self.kernel.calls);
            while goes_on && !effort.is_spent() {
                goes_on = self.spans.ledger.release_next_aged(effort, &mut self.kernel);
            }
            self.most_calls_in_step = self.most_calls_in_step.max(self.kernel.calls - before);
        }
    }

    pub fn trim(&mut self) {
        let thresholds = self.thresholds();
        self.spans.flush(thresholds, &mut self.kernel);
        self.spans.ledger.trim(&mut self.kernel);
    }

    pub fn unmap_free_pages(&mut self) {
        let thresholds = self.thresholds();
        self.spans.unmap_free_pages(thresholds, &mut self.kernel);
    }

    /// The running totals are those of the pages, and leave out nothing that is resident.
    pub fn check_books(&self) {
        let ledger = &self.spans.ledger;
        let sum =
            (ledger.start..ledger.end).step_by(WORD_BYTES).fold(Totals::ZERO, |sum, start| {
                sum.plus(ledger.word(start).totals(Pages::of(&(start..start + WORD_BYTES), start)))
            });
        assert_eq!(sum, ledger.totals);
        assert!(self.kernel.resident_bytes <= sum.used + sum.idle);
        assert!(self.spans.cached_surplus() <= SLACK);
        assert_eq!(self.spans.live_bytes(), self.blocks.iter().map(Range::len).sum::<usize>());
    }
}
