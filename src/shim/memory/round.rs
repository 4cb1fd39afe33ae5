//! The work that needs one thread at a time: a round over threads, pages and pools in each period,
//! and what growth or `malloc_trim` asks of threads and pages. All of it can stop and resume.

use super::accounts::{self, ACCOUNTS, WISHES};
use super::ledger::holes::Patience;
use super::ledger::{Effort, MIB, RANGE_BYTES};
use super::lock::Wait;
use super::notes::SliceRange;
use super::sweep::{self, Search};
use super::threads::Supervisor;
use super::{background, discard, kept_block, mapped_blocks, pools};
use crate::shim::os::membarrier;

/// Less than this is not worth a thread, or any other trouble.
pub const WORTHWHILE_BYTES: usize = 4 * MIB;
/// Bytes searched for each byte of holes that is wanted. A search that comes round again too soon
/// finds a few pages in each range, and interrupts every running thread for those.
const SEARCHED_FOR_EACH: usize = 16;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    Done,
    OwnPages,
    /// Each has the number of the next thread, range or pool.
    Threads(usize),
    Pages(usize),
    Holes(usize),
    Pools(usize),
    Release(usize),
}

pub struct Round {
    supervisor: Supervisor,
    stage: Stage,
    /// The program made no call in a whole period before this round.
    follows_sleep: bool,
    patience: Patience,
    /// The range at which growth's search for holes goes on.
    cursor: usize,
    /// Free bytes between blocks that a later round may be able to return.
    pub waiting: usize,
    /// Enough was waiting that busy threads should give up their spare pages.
    wants_spare_pages: bool,
    /// No round has ended since the process was forked.
    pub is_inherited: bool,
}

impl Round {
    /// # Safety
    /// As for [`Supervisor::new`].
    pub const unsafe fn new() -> Self {
        Self {
            // SAFETY: passed on to the caller.
            supervisor: unsafe { Supervisor::new() },
            stage: Stage::Done,
            follows_sleep: false,
            patience: Patience::NEW,
            cursor: 0,
            waiting: 0,
            wants_spare_pages: false,
            is_inherited: false,
        }
    }

    pub fn is_under_way(&self) -> bool {
        self.stage != Stage::Done
    }

    pub fn begin(&mut self, follows_sleep: bool) {
        self.follows_sleep = follows_sleep;
        self.patience.end_period(ACCOUNTS.refilled.get());
        ACCOUNTS.refilled.set(0);
        ACCOUNTS.freed_remotely.set(0);
        self.wants_spare_pages = core::mem::take(&mut self.waiting) > WORTHWHILE_BYTES;
        self.stage = Stage::OwnPages;
        kept_block::release_if_unused();
        mapped_blocks::review();
    }

    pub fn advance(&mut self, period: usize, effort: &mut Effort) {
        while self.is_under_way() && !effort.is_spent() {
            self.stage = self.step(period, effort);
        }
    }

    /// Returns the next stage, which is the same if this one ran out of effort.
    fn step(&mut self, period: usize, effort: &mut Effort) -> Stage {
        let then = |effort: &Effort, next| if effort.is_spent() { self.stage } else { next };
        match self.stage {
            Stage::Done => Stage::Done,
            Stage::OwnPages => {
                self.supervisor.shed_commons();
                // Its cache goes in either case.
                let kept = if self.wants_spare_pages { 1 } else { usize::MAX };
                self.supervisor.shed_own(kept, effort);
                then(effort, Stage::Threads(0))
            }
            Stage::Threads(number) => {
                let has_next =
                    self.supervisor.visit(number, period, self.wants_spare_pages, effort);
                then(effort, if has_next { Stage::Threads(number + 1) } else { Stage::Pages(0) })
            }
            Stage::Pages(index) => {
                let Some(range) = SliceRange::numbered(index) else {
                    self.is_inherited = false;
                    return Stage::Pools(0);
                };
                match sweep::age(range, self.is_inherited, effort).filter(|_| may_make_holes()) {
                    Some(calm) if calm >= self.patience.periods() => return Stage::Holes(index),
                    Some(_) => self.waiting += sweep::unsearched(range),
                    None => {}
                }
                Stage::Pages(index + 1)
            }
            Stage::Holes(index) => match SliceRange::numbered(index) {
                Some(range) if !sweep::punch(range, Search::Possible, effort).1 => self.stage,
                range => {
                    self.waiting += range.map_or(0, sweep::unsearched);
                    Stage::Pages(index + 1)
                }
            },
            Stage::Pools(first) => {
                pools::in_use().find(|&it| it >= first).map_or(Stage::Done, |region| {
                    pools::tend(region, Wait::Briefly, |spans, kernel| {
                        spans.age_cache(WISHES.thresholds(), kernel);
                        spans.ledger.review(effort, kernel);
                        spans.ledger.begin_period(self.follows_sleep);
                    });
                    Stage::Release(region)
                })
            }
            Stage::Release(region) => {
                // One range at a time, so that no thread waits long for the pool.
                let may_go = ACCOUNTS.idle.get() > WISHES.least_kept.get();
                let release = |spans: &mut super::ledger::spans::Spans, kernel: &mut _| {
                    spans.ledger.release_next_aged(effort, kernel)
                };
                let goes_on = may_go && pools::tend(region, Wait::Briefly, release) == Some(true);
                if goes_on { self.stage } else { Stage::Pools(region + 1) }
            }
        }
    }

    /// Takes the pages of threads that are not running. Any long wait is left to the background thread.
    pub fn reclaim(&mut self, effort: &mut Effort) {
        self.supervisor.reclaim(!background::is_running(), effort);
        if membarrier::wants_registration() {
            background::wake();
        }
    }

    /// Gives up the pages of ended threads' records, and of the commons that served them. Each would
    /// pin a range that is otherwise empty. Returns whether it could.
    pub fn clear_after_ended_threads(&mut self) -> bool {
        if !accounts::is_crowded() {
            self.supervisor.shed_commons();
        }
        self.supervisor.free_unused_records()
    }

    /// The heap is growing although its pages have room, so that room is for the wrong sizes.
    pub fn make_holes_for_growth(&mut self, mut wanted: usize, effort: &mut Effort) {
        let budget = accounts::budget();
        if budget.resident_between_blocks() < WORTHWHILE_BYTES + budget.needed() / 8
            || !may_make_holes()
        {
            return;
        }
        self.supervisor.shed_own(1, effort);
        let mut searches = (SEARCHED_FOR_EACH * wanted).div_ceil(RANGE_BYTES);
        for _ in SliceRange::all().take(256) {
            self.cursor = SliceRange::numbered(self.cursor).map_or(0, |_| self.cursor);
            let goes_on = wanted > 0 && searches > 0 && !effort.is_spent();
            let Some(range) = SliceRange::numbered(self.cursor).filter(|_| goes_on) else { return };
            self.cursor += 1;
            let found = sweep::measure(range, effort);
            if 2 * found.free() >= found.live {
                let (discarded, is_finished) = sweep::punch(range, Search::Likely, effort);
                (wanted, searches) = (wanted.saturating_sub(discarded), searches - 1);
                self.cursor -= usize::from(!is_finished);
            }
        }
    }

    /// Gives back all that can be, and returns whether there was any.
    pub fn trim(&mut self) -> bool {
        self.supervisor.take_all();
        let effort = &mut Effort(usize::MAX);
        let mut returned = kept_block::release();
        for range in SliceRange::all() {
            sweep::measure(range, effort);
            returned += sweep::punch(range, Search::Thorough, effort).0;
        }
        for region in pools::in_use() {
            let trimmed = pools::tend(region, Wait::Briefly, |spans, kernel| {
                spans.flush(WISHES.thresholds(), kernel);
                spans.ledger.trim(kernel)
            });
            returned += trimmed.unwrap_or(0);
        }
        returned > 0
    }
}

fn may_make_holes() -> bool {
    ACCOUNTS.between_blocks.get() + ACCOUNTS.idle.get() > WISHES.least_kept.get()
        && discard::is_heeded()
}
