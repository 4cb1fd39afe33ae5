//! The steps in which the page manager gives memory back. It has no thread or timer, so the call
//! that moves a total far enough takes the step.

use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicUsize};

pub use super::accounts::is_due;
use super::accounts::{
    self, GROWN, IDLE, IDLE_LIMIT, IN_PAGES, NET_FREED, THREAD_GROWN, THREAD_HELD,
};
use super::holes::HoleMap;
use super::lock::Lock;
use super::policy::holes::Quota;
use super::policy::purge::{Context, Idle, PurgePolicy};
use super::policy::threads::ThreadBudget;
use super::policy::{self, MIB, STEP_BYTES};
use super::ranges::{self, LOCKED};
use super::sweep::{Punching, Sweep};
use super::threads::{self, Supervisor};
use super::{advice, growth, kept_block, purge, reuse};
use crate::shim::loader::glibc;
use crate::shim::mimalloc::arenas::WORD_BYTES;
use crate::shim::mimalloc::events::{self, Listener};
use crate::shim::mimalloc::page::Page;
use crate::shim::mimalloc::{self, Started, options};
use crate::shim::os::sandbox;
use crate::shim::session::{self, record};

/// A sweep passes this many bytes of the heap for each that was freed or grown.
const SWEEP_RATIO: usize = 64;
// These bound the pause.
const MOST_SWEPT_WORDS: usize = 256;
const MOST_SPLIT_WORDS: usize = 32;
const MOST_TAKEN_PAGES: usize = 512;
/// With this much waiting for the manager, threads wait for their turn instead of freeing more.
const MOST_BACKLOG: usize = 4 * MIB;
/// A call takes up to three steps, or this many while there is such a backlog.
const MOST_STEPS: usize = 64;

/// Closes the fast paths while calls are tracked, and opens them afterwards.
///
/// # Safety
/// After `set_tracking(true)`, a call touches its thread's heap only inside a [`threads::Call`].
pub unsafe trait Gate {
    /// Whether all calls can be tracked.
    fn can_track() -> bool;
    fn set_tracking(is_tracking: bool);
}

struct Manager {
    supervisor: Supervisor,
    thread_budget: ThreadBudget,
    sweep: Sweep,
    purge: PurgePolicy,
    /// Growth since the free slices were last counted.
    grown_since_count: usize,
    steps_short_of_room: usize,
}

static MANAGER: Lock<Manager> = Lock::new(Manager {
    // SAFETY: this is the only supervisor, and the functions below are called outside calls.
    supervisor: unsafe { Supervisor::new() },
    thread_budget: ThreadBudget::NEW,
    sweep: Sweep::NEW,
    purge: PurgePolicy::NEW,
    grown_since_count: 0,
    steps_short_of_room: 0,
});
/// The program's own `M_TRIM_THRESHOLD`.
static ASKED: AtomicUsize = AtomicUsize::new(0);
/// This is a forked child, which has not taken a step yet.
static HAS_FORKED: AtomicBool = AtomicBool::new(false);

/// Call this once, as soon as mimalloc has started.
pub fn start(mimalloc: Started) {
    if sandbox::may_be_inherited() {
        threads::use_fences();
    }
    events::listen::<Manager>(mimalloc);
}

impl Listener for Manager {
    fn acquired(page: Page, bytes: usize) {
        let Some(mimalloc) = mimalloc::started() else { return };
        IN_PAGES.change(bytes as isize);
        let fresh = growth::note_acquired(mimalloc, page, page.start()..page.start() + bytes);
        IDLE.reduce(bytes - fresh);
        if fresh > 0 {
            GROWN.raise(fresh, STEP_BYTES);
        }
    }

    fn released(page: Page, bytes: usize) {
        let Some(mimalloc) = mimalloc::started() else { return };
        match HoleMap::of(page) {
            Some(map) => map.clear(),
            None => {
                growth::note_released(mimalloc, page.start()..page.start() + bytes);
                reuse::note_released(page.start());
            }
        }
        note_slices_freed(bytes);
    }
}

pub fn note_slices_freed(bytes: usize) {
    IN_PAGES.change(-(bytes as isize));
    IDLE.raise(bytes, IDLE_LIMIT.get());
}

/// Takes the steps that are due. Call this outside a [`threads::Call`].
pub fn catch_up<G: Gate>(mimalloc: Started, may_wait: impl Fn() -> bool) {
    let backlog =
        || NET_FREED.get() + THREAD_GROWN.get() + IDLE.get().saturating_sub(IDLE_LIMIT.get());
    // A thread that finds the manager busy leaves the step to the one that is in it.
    let goes_on = |&steps: &usize| is_due() && (steps < 3 || backlog() > MOST_BACKLOG);
    for _ in (0..MOST_STEPS).take_while(goes_on) {
        if MANAGER
            .try_with(
                || backlog() > MOST_BACKLOG && may_wait(),
                |manager| manager.step::<G>(mimalloc),
            )
            .is_none()
        {
            break;
        }
    }
}

impl Manager {
    fn step<G: Gate>(&mut self, mimalloc: Started) {
        accounts::set_due(false);
        let (freed, grown, thread_grown) = (NET_FREED.take(), GROWN.take(), THREAD_GROWN.take());
        let threads_hold_more = self.limit_threads::<G>(mimalloc, freed + thread_grown);
        let holes_remain = self.sweep_pages(mimalloc, freed, grown);
        // While this thread was off the processor, others may have left more than one step's work.
        if (threads_hold_more || holes_remain) && freed + thread_grown > 2 * STEP_BYTES {
            let carried = (freed + thread_grown).min(MOST_STEPS * STEP_BYTES) - STEP_BYTES;
            NET_FREED.raise(carried, STEP_BYTES);
        }
        if HAS_FORKED.swap(false, Relaxed) {
            self.purge = PurgePolicy::FORKED;
        }
        self.purge.note_growth(grown, glibc::coarse_milliseconds);
        self.grown_since_count += grown + thread_grown;
        // Growth leaves the free ends of huge pages out of the estimate, and can use up the slack.
        let is_stale = self.grown_since_count > 8 * MIB + IN_PAGES.get() / 64;
        if is_stale || IDLE.get() > IDLE_LIMIT.get() {
            self.purge_slices(mimalloc);
        }
        advice::limit_splits();
        record::free_resident(IDLE.get() + self.sweep.occupancy.free + kept_block::resident());
    }

    /// Returns whether there is more to take at once.
    fn limit_threads<G: Gate>(&mut self, mimalloc: Started, moved: usize) -> bool {
        if THREAD_HELD.get() > accounts::budget().room_for_threads() * 3 / 4 {
            kept_block::release();
            self.steps_short_of_room += 1;
            if self.steps_short_of_room % 16 == 1 && accounts::budget().at_risk() > 4 * MIB {
                sandbox::unless_filtered(|| growth::measure_again(mimalloc, &(0..0)));
            }
        }
        let room = accounts::budget().room_for_threads();
        let is_tracking = self.supervisor.is_tracking();
        if policy::threads::should_track(is_tracking, threads::count(), THREAD_HELD.get(), room)
            != is_tracking
            && G::can_track()
        {
            G::set_tracking(!is_tracking);
            // SAFETY: the gate's contract.
            unsafe { self.supervisor.set_tracking(!is_tracking) };
        }
        let excess =
            self.thread_budget.excess(THREAD_HELD.get(), self.sweep.occupancy.dense_live, room);
        if excess.bytes > 0 && moved > 0 {
            let taken_from = self.supervisor.take_excess(excess, MOST_TAKEN_PAGES);
            self.thread_budget.note(taken_from, threads::take_comebacks());
            return taken_from > 0 && excess.urgent > 0;
        }
        false
    }

    /// Returns whether there is more to do.
    fn sweep_pages(&mut self, mimalloc: Started, freed: usize, grown: usize) -> bool {
        let words =
            ((freed + grown).saturating_mul(SWEEP_RATIO) / WORD_BYTES).min(MOST_SWEPT_WORDS);
        let quota = self.sweep.occupancy.quota(freed, grown, asked());
        if quota.pages == 0 {
            self.sweep.advance(mimalloc, words / 4, None);
            return self.sweep.occupancy.quota(freed, grown, asked()).pages > 0;
        }
        let paused = self.supervisor.pause_large_owners();
        let mut punching = Punching { quota, paused: &paused, is_thorough: false };
        self.sweep.advance(mimalloc, words, Some(&mut punching));
        punching.quota.pages == 0
    }

    fn purge_slices(&mut self, mimalloc: Started) {
        self.grown_since_count = 0;
        let context = Context {
            dense_live: self.sweep.occupancy.dense_live,
            slack_in_use: accounts::budget().at_risk() + THREAD_HELD.get(),
            asked: if options::purging_is_users() { usize::MAX } else { asked() },
        };
        // Slices that other threads free meanwhile count twice, until the next time.
        IDLE.set(0);
        let mut idle = purge::measure(mimalloc, self.purge.is_in_deep_fall());
        let excess = self.purge.take_excess(idle, context);
        if excess.total() > 0 {
            // How the heap began says nothing about it after a fall.
            accounts::BEFORE_START.set(0);
            purge::purge(mimalloc, idle, excess, self.purge.is_in_deep_fall(), MOST_SPLIT_WORDS);
            idle = purge::measure(mimalloc, false);
        }
        IDLE.change(idle.total() as isize);
        let soonest = idle.total() + STEP_BYTES + IN_PAGES.get() / 4096;
        IDLE_LIMIT.set(self.purge.limit(idle, context).max(soonest).min(isize::MAX as usize));
    }

    fn trim(&mut self, mimalloc: Started) -> usize {
        self.supervisor.take_all();
        ranges::all()
            .filter(|(_, state)| state.flags() & LOCKED != 0)
            .for_each(|(_, state)| _ = state.clear(LOCKED));
        let (paused, quota) =
            (self.supervisor.pause_large_owners(), Quota { pages: usize::MAX, bytes: usize::MAX });
        let holes = self.sweep.advance(
            mimalloc,
            usize::MAX,
            Some(&mut Punching { quota, paused: &paused, is_thorough: true }),
        );
        drop(paused);
        let all = Idle { whole: usize::MAX, partial: usize::MAX };
        let slices = purge::purge(mimalloc, all, all, true, usize::MAX);
        IDLE.set(0);
        record::free_resident(self.sweep.occupancy.free);
        holes + slices + kept_block::release()
    }
}

/// What stays resident at the user's or the program's wish.
fn asked() -> usize {
    let is_delayed = options::purging_is_users() && options::PURGE_DELAY.get() != 0;
    if is_delayed { usize::MAX } else { ASKED.load(Relaxed) }
}

/// Follows `mallopt(M_TRIM_THRESHOLD)`, with which a negative value means "never".
pub fn keep_at_least(bytes: libc::c_int) {
    ASKED.store(bytes as usize, Relaxed);
    IDLE_LIMIT.set(0);
}

/// Gives back all that can be, and returns whether there was any. Call this outside a [`threads::Call`].
pub fn trim(mimalloc: Started) -> bool {
    MANAGER.try_with(|| true, |manager| manager.trim(mimalloc) > 0).unwrap_or(false)
}

/// Brings the figures in the process's record up to date, as it exits.
pub fn report(mimalloc: Started) {
    if session::view().is_some() {
        MANAGER.try_with(
            || false,
            |manager| {
                manager.sweep.advance(mimalloc, usize::MAX, None);
                record::free_resident(
                    purge::measure(mimalloc, true).total()
                        + manager.sweep.occupancy.free
                        + kept_block::resident(),
                );
            },
        );
    }
}

/// Runs `work` while no step can begin. Returns false at once if one is under way.
pub fn between_steps(mut work: impl FnMut()) -> bool {
    MANAGER.try_with(|| false, |_| work()).is_some()
}

/// Waits for a step that is under way, so that no child gets half of one.
pub fn lock_for_fork() {
    MANAGER.lock();
}

/// # Safety
/// This thread called [`lock_for_fork`].
pub unsafe fn unlock_after_fork() {
    // SAFETY: passed on to the caller.
    unsafe { MANAGER.unlock() }
}

/// A child does not inherit the reserve that its parent has earned.
pub fn after_fork_in_child() {
    HAS_FORKED.store(true, Relaxed);
    IDLE_LIMIT.set(STEP_BYTES);
}
