//! How the promise's slack is shared out: 64 MiB, and a quarter of what glibc would hold.
//!
//! Size classes and gaps take about half of that quarter. The rest, and 44 of the 64 MiB, are for
//! surplus and for free memory that the wrong kind of block has stranded.

use super::MIB;
use super::range::Totals;

pub const SLACK: usize = 44 * MIB;
/// What a loop over blocks of 32 MiB or more may have, since nothing else needs much then.
const SLACK_IN_LOOP: usize = 60 * MIB;
/// glibc may leave twice this at the top of its heap, but only just.
pub(super) const MOST_UNTRIMMED: usize = 32 * MIB;
const SLACK_BETWEEN_REMEDIES: usize = 5 * MIB;
/// mimalloc's record of a thread lies in slices too.
const THREAD_RECORD_BYTES: usize = 11 << 10;
const LEAST_RESERVE: usize = 4 * MIB;
/// If memory is needed again this soon, giving it back at once was a mistake.
const COMEBACK_MILLISECONDS: usize = 100;

/// What one ledger may do.
#[derive(Clone, Copy, Debug)]
pub struct Room {
    /// The risk that it may carry.
    pub most_risk: usize,
    /// What it may carry beyond that while its blocks keep proving dense.
    pub credit: usize,
    /// What it may stake on huge pages before it knows that they will be filled.
    pub stake: usize,
    pub may_discard: bool,
    /// So much is idle in other ledgers that this one must not grow unseen.
    pub is_tight: bool,
}

impl Room {
    pub fn left(self, risk: usize, is_dense: bool) -> usize {
        (self.most_risk + if is_dense { self.credit } else { 0 }).saturating_sub(risk)
    }
}

/// The whole process.
#[derive(Clone, Copy, Debug, Default)]
pub struct Budget {
    pub totals: Totals,
    /// The slices in use, and their free parts: those that have not been discarded, and those that have.
    pub in_slices: usize,
    pub between_blocks: usize,
    pub in_holes: usize,
    /// The part of the free bytes in slices that has never been touched, and yet may be at any time.
    pub unbegun: usize,
    /// Slices that no sweep has seen since they were taken, so that they may be nearly empty.
    pub unswept: usize,
    pub kept_in_slices: usize,
    pub threads: usize,
}

impl Budget {
    /// The least that glibc would hold.
    pub fn needed(self) -> usize {
        let records = self.threads * THREAD_RECORD_BYTES;
        self.totals.backed.saturating_sub(self.between_blocks + self.in_holes + records)
    }

    pub fn resident_between_blocks(self) -> usize {
        self.between_blocks.saturating_sub(self.unbegun)
    }

    pub fn free_resident(self) -> usize {
        (self.totals.kept + self.totals.spare + self.between_blocks).saturating_sub(self.unbegun)
    }

    fn footprint(self) -> usize {
        let Totals { backed, kept, risk, spare, .. } = self.totals;
        (backed + kept + risk + spare).saturating_sub(self.in_holes)
    }

    /// The risk that may be added. Proven memory may be freed while risk stays, so it earns none.
    pub fn allowance(self) -> usize {
        SLACK.saturating_sub(self.totals.risk)
    }

    /// A process that has touched little has run briefly, and would feel a lost stake.
    pub fn stake(self) -> usize {
        SLACK
            .min(LEAST_RESERVE + 32 * self.needed())
            .saturating_sub(self.totals.risk + self.totals.spare)
    }

    /// The risk that a sparse arena's cache may add. Gaps count too, since cached blocks keep them
    /// from merging into one that glibc would trim.
    pub fn most_cached(self) -> usize {
        let gaps = self.totals.kept.saturating_sub(self.kept_in_slices);
        self.allowance().saturating_sub(LEAST_RESERVE + gaps)
    }

    /// What may be populated only to save faults. The rest stays for huge pages and the cache.
    pub fn most_populated(self) -> usize {
        self.allowance().saturating_sub(self.totals.spare + SLACK / 4)
    }

    /// What is left of a further allowance for dense blocks, which a large heap earns.
    pub fn credit(self) -> usize {
        let spent = self.totals.risk.saturating_sub(SLACK);
        (self.needed() / 8).min(2 * SLACK).saturating_sub(spent)
    }

    /// The allowance for a block that follows a dense one that was freed. A loop over such blocks
    /// pays for each small page again at every turn.
    pub fn allowance_in_loop(self) -> usize {
        SLACK_IN_LOOP.saturating_sub(self.totals.risk + self.free_resident())
    }

    pub fn exceeds_slack_in_loop(self) -> bool {
        self.totals.risk + self.free_resident() > SLACK_IN_LOOP + LEAST_RESERVE / 2
    }

    pub fn most_surplus(self) -> usize {
        SLACK + self.needed() / 8
    }

    /// The spare memory that could stay for good. Our gaps are not quite glibc's, so one untrimmed
    /// top is allowed for.
    pub fn most_spare(self) -> usize {
        let doubtful = self.totals.kept.saturating_sub(self.needed() / 4).min(MOST_UNTRIMMED);
        self.most_surplus().saturating_sub(self.totals.risk + doubtful)
    }

    /// The kept memory that glibc would not have needed, since it would have used the space
    /// between small blocks instead.
    pub fn stranded(self) -> usize {
        self.resident_between_blocks()
            .saturating_sub(SLACK + self.needed() / 4)
            .min(self.totals.kept)
    }

    /// What the promise allows, apart from its fixed part.
    pub fn promised(self) -> Promise {
        let spans = self.totals.backed.saturating_sub(self.in_slices);
        let small = self.needed().saturating_sub(spans + self.unswept);
        // Size classes have taken half of the quarter for small blocks. glibc would have the gaps
        // between spans too, except where it had put small blocks in them.
        let gaps = self.totals.kept.saturating_sub(self.kept_in_slices);
        let likely = spans + spans / 4 + gaps.max(small + small / 8);
        let cautious = likely - spans / 4;
        Promise { likely, cautious, for_gaps: if self.threads > 1 { cautious } else { likely } }
    }

    /// What must go so that growth cannot take the process past the promise. `peak` is the most
    /// that it has ever been [promised](Self::promised).
    pub fn excess(self, peak: Promise) -> Excess {
        let beyond = |limit| self.footprint().saturating_sub(limit);
        Excess {
            any: beyond(peak.cautious + SLACK / 2),
            in_threads: beyond(peak.likely + SLACK / 2),
            in_ranges: beyond(peak.cautious + self.slack(1)),
            in_gaps: beyond(peak.for_gaps + self.slack(2)),
            in_holes: beyond(peak.likely + self.slack(2)),
        }
    }

    /// What may be added before [empty ranges must go](Excess::in_ranges).
    pub fn room_below_peak(self, peak: Promise) -> usize {
        (peak.cautious + self.slack(1)).saturating_sub(self.footprint())
    }

    fn slack(self, remedies: usize) -> usize {
        SLACK + remedies * SLACK_BETWEEN_REMEDIES + self.unbegun
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Promise {
    pub likely: usize,
    /// This leaves the quarter unspent, since the program's own mappings may grow too, and threads
    /// whose peaks meet here may miss each other on glibc. Holes are too dear to make on that chance.
    pub cautious: usize,
    /// Gaps are dear to fault in again, so a lone thread spends the quarter on them.
    pub for_gaps: usize,
}

/// The remedies set in one after another, as their price rises.
#[derive(Clone, Copy, Debug)]
pub struct Excess {
    /// No other figure is larger.
    pub any: usize,
    /// Threads that are not running should pass their pages on.
    pub in_threads: usize,
    /// Empty huge pages should go.
    pub in_ranges: usize,
    /// So should gaps, and then holes.
    pub in_gaps: usize,
    pub in_holes: usize,
}

/// The spare memory that stays although no thread may come to return it. It starts as a small share
/// of the heap, and grows by whatever comes straight back.
#[derive(Clone, Copy, Debug, Default)]
pub struct Reserve {
    earned: usize,
    /// This is one of what may be hundreds of forked workers.
    is_forked: bool,
    /// Given back at once, and when.
    returned: usize,
    returned_at: usize,
}

impl Reserve {
    pub const FORKED: Self = Self { earned: 0, is_forked: true, returned: 0, returned_at: 0 };

    pub fn bytes(self, budget: Budget) -> usize {
        let (least, share) = match self.is_forked {
            true => (LEAST_RESERVE / 2, 0),
            false => (LEAST_RESERVE, (budget.needed() / 4).min(3 * LEAST_RESERVE)),
        };
        (least + share + self.earned).min(budget.most_spare()).max(least)
    }

    /// The part of `bytes` that has not proved to come straight back.
    pub fn unearned(self, bytes: usize) -> usize {
        bytes.saturating_sub(self.earned)
    }

    pub fn note_returned(&mut self, bytes: usize, now: usize) {
        self.forget_unless_recent(now);
        (self.returned, self.returned_at) = (self.returned + bytes, now);
    }

    pub fn note_fresh(&mut self, bytes: usize, now: usize) {
        self.forget_unless_recent(now);
        let back = bytes.min(self.returned);
        (self.earned, self.returned) = (self.earned.saturating_add(back), self.returned - back);
        self.returned_at = if back > 0 { now } else { self.returned_at };
    }

    /// Memory that has lain unused for a whole period was not needed after all.
    pub fn note_aged(&mut self, bytes: usize, budget: Budget) {
        self.earned =
            self.earned.min(budget.most_spare() + budget.stranded()).saturating_sub(bytes);
    }

    fn forget_unless_recent(&mut self, now: usize) {
        if now.wrapping_sub(self.returned_at) > COMEBACK_MILLISECONDS {
            self.returned = 0;
        }
    }
}
