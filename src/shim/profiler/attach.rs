//! Starting and ending the sampler at the request of a runner; see [`crate::protocol::attach`].
//!
//! The runner keeps renewing a lease. Once that has run out, the next allocation that misses the
//! fast path puts everything back, so it does not matter how the runner ended.

use core::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use core::sync::atomic::{AtomicU32, AtomicU64};

use super::counters;
use super::sampler::{self, late};
use crate::protocol::attach::Answer;
use crate::protocol::profile::clock::ticks;
use crate::shim::heap::usage::Usage;
use crate::shim::heap::{gate, start};
use crate::shim::loader::next_allocator;
use crate::shim::os::{futex, sandbox, signals, spare_stack, sys, thread};
use crate::shim::session::{self, MAILBOX, attached};

/// How many milliseconds a thread waits for the runner to lay out the session.
const MOST_WAITS: usize = 250;

static ATTACHES: AtomicU32 = AtomicU32::new(0);
static NEXT_COPY: AtomicU64 = AtomicU64::new(0);
/// The request for which [`HEAP_BYTES`] was measured.
static MEASURED: AtomicU64 = AtomicU64::new(0);
/// The live bytes, and those in mapped blocks.
static HEAP_BYTES: [AtomicU64; 2] = [const { AtomicU64::new(0) }; 2];

/// Call this at the start of a counted allocation, outside the thread's heap.
#[inline(always)]
pub fn poll() {
    if MAILBOX.switches.polling.load(Relaxed) {
        follow_runner();
    }
}

#[inline(never)]
fn follow_runner() {
    match time_within_lease() {
        Some(now) if !is_asked() => copy_counts_if_due(now),
        _ => change_state(),
    }
    let (local, attach) = (&thread::state().sampler, ATTACHES.load(Relaxed));
    if local.attach.replace(attach) != attach {
        local.countdown.set(0);
    }
}

fn time_within_lease() -> Option<u64> {
    let header = attached::view().filter(|_| !late::is_forbidden())?.header;
    Some(ticks()).filter(|&now| now < header.lease.load(Relaxed))
}

fn is_asked() -> bool {
    MAILBOX.request.id.load(Acquire) != MAILBOX.reply.id.load(Relaxed)
}

fn copy_counts_if_due(now: u64) {
    let (due, interval) = (NEXT_COPY.load(Relaxed), MAILBOX.request.copy_interval.load(Relaxed));
    if now >= due
        && NEXT_COPY.compare_exchange(due, now.saturating_add(interval), Relaxed, Relaxed).is_ok()
    {
        attached::copy_counts(&counters::tally());
    }
}

/// Whatever it cannot do at once is left to a later call.
#[cold]
#[inline(never)]
fn change_state() {
    if thread::state().sampler.busy.get() || start::is_held_off() {
        return;
    }
    let (errno, attaches) = (sys::errno().get(), ATTACHES.load(Relaxed));
    if !may_attach() || measure_heap(MAILBOX.request.id.load(Acquire)) {
        // A handler that forked would wait for this thread, and one that jumped away would leave
        // forks held off for good.
        sandbox::unless_filtered(|| signals::blocked_during(attach_or_detach))
            .unwrap_or_else(attach_or_detach);
    }
    if ATTACHES.load(Relaxed) != attaches {
        late::find_interpreter();
    }
    sys::errno().set(errno);
}

fn is_sandboxed() -> bool {
    late::is_forbidden() || sandbox::is_filtered()
}

fn is_late() -> bool {
    ticks() > MAILBOX.request.deadline.load(Relaxed)
}

fn may_attach() -> bool {
    let is_free = || match attached::view() {
        Some(_) => time_within_lease().is_none(),
        None => !late::is_recording(),
    };
    is_asked() && !is_sandboxed() && !is_late() && is_free()
}

/// False while another thread is at it. This waits for the heap's locks, so signals must be open.
fn measure_heap(id: u64) -> bool {
    static BEGUN: AtomicU64 = AtomicU64::new(0);
    if BEGUN.swap(id, Relaxed) != id {
        // Another allocator's figures may not be safe to ask for from inside an allocation.
        let system =
            if next_allocator::is_interposed() { Usage::default() } else { Usage::of_system() };
        let usage = system.plus(Usage::of_own_heap());
        HEAP_BYTES[0].store((usage.in_use + usage.mapped) as u64, Relaxed);
        HEAP_BYTES[1].store(usage.mapped as u64, Relaxed);
        MEASURED.store(id, Release);
    }
    MEASURED.load(Acquire) == id
}

/// Keeps out forks, the start of mimalloc and other threads, and waits for no lock.
fn attach_or_detach() {
    if !start::try_hold_off() {
        return;
    }
    if attached::view().is_some() && time_within_lease().is_none() {
        detach();
    }
    // Frees must be diverted before the first block is sampled.
    if is_asked() {
        gate::set_counting(true);
        answer(MAILBOX.request.id.load(Acquire));
    }
    let is_attached = attached::view().is_some();
    let counts_anyway = session::view().is_some() && !session::is_private();
    // In this order, a runner's write in between leaves polling on.
    MAILBOX.switches.polling.store(is_attached, SeqCst);
    match is_asked() {
        true => MAILBOX.switches.polling.store(true, SeqCst),
        false => gate::set_counting(is_attached || counts_anyway),
    }
    start::allow();
}

fn answer(id: u64) {
    if is_sandboxed() {
        return reply(id, Answer::Sandboxed, 0);
    }
    if attached::view().is_some() {
        return reply(id, Answer::Busy, 0);
    }
    if late::is_recording() {
        return reply(id, Answer::Profiled, 0);
    }
    if is_late() {
        return reply(id, Answer::Late, 0);
    }
    if MEASURED.load(Acquire) != id {
        return;
    }
    let mut result = Ok(());
    let run = || spare_stack::run(|| result = attach(id));
    match sandbox::unless_filtered(run).map(|ran| ran.and(result)) {
        None => reply(id, Answer::Sandboxed, 0),
        Some(Ok(())) => reply(id, Answer::Sampling, 0),
        Some(Err(libc::ETIMEDOUT)) => reply(id, Answer::Late, 0),
        Some(Err(error)) => reply(id, Answer::Failed, error),
    }
}

fn reply(id: u64, answer: Answer, detail: i32) {
    MAILBOX.reply.detail.store(detail as u32, Relaxed);
    MAILBOX.reply.answer.store(answer as u32, Release);
    MAILBOX.reply.id.store(id, Release);
}

#[inline(never)]
fn attach(id: u64) -> sys::Result<()> {
    let file = attached::offer(id)?;
    let identity = sys::identity(file.descriptor());
    reply(id, Answer::Offered, file.descriptor());
    let is_ready = (0..MOST_WAITS).any(|_| {
        futex::sleep_at_most(&AtomicU32::new(0), 0, 1_000_000);
        MAILBOX.request.ready.load(Acquire) == id
    });
    // Another thread may have closed all descriptors, and opened a file of its own.
    if sys::identity(file.descriptor()) != identity {
        core::mem::forget(file);
        return Err(libc::ETIMEDOUT);
    }
    if !is_ready {
        return Err(libc::ETIMEDOUT);
    }
    let extension = attached::join(file, HEAP_BYTES[0].load(Relaxed), HEAP_BYTES[1].load(Relaxed))?;
    late::poll_with(&(poll as fn()));
    sampler::start(&extension);
    if !late::is_recording() {
        detach();
        return Err(libc::ENOMEM);
    }
    ATTACHES.fetch_add(1, Release);
    Ok(())
}

fn detach() {
    late::end(|| attached::leave().map(|base| base..base + attached::BYTES));
}

/// A request that is waiting was meant for the parent.
pub fn after_fork_in_child() {
    if is_asked() {
        reply(MAILBOX.request.id.load(Acquire), Answer::Late, 0);
    }
    attached::after_fork_in_child();
}
