//! The pages that threads own, and taking them from a thread that has stopped calling.
//!
//! A thread says when it is inside a call, and looks for a request as it enters. The manager makes
//! a request and then looks whether the thread is inside. With a fence between the two steps on both
//! sides, one sees the other. `membarrier` lets the manager pay for both fences.
//!
//! The fast paths say nothing, so this works only while the gate is closed to them: while *tracking*.

use core::num::NonZeroUsize;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use core::sync::atomic::{AtomicBool, AtomicPtr, AtomicU8, AtomicUsize, compiler_fence, fence};

use super::accounts::{BEFORE_START, NET_FREED, THREAD_GROWN, THREAD_HELD};
use super::policy::threads::Excess;
use super::policy::{MIB, STEP_BYTES};
use crate::shim::mimalloc::free_lists::ExclusivePage;
use crate::shim::mimalloc::page::Page;
use crate::shim::mimalloc::thread_heap::ThreadHeap;
use crate::shim::os::{futex, sandbox, sys, thread};

// Requests.

/// Wait: the manager is using this thread's heap.
const PAUSE: u8 = 1;
/// Clear this, to show that the thread is not idle.
const IDLE: u8 = 2;
/// Clear this, to show that the thread has seen the gate close and the other requests.
const ACKNOWLEDGE: u8 = 4;
/// Use a fence on each entry, since the manager cannot call `membarrier`.
const FENCE: u8 = 8;
/// Clear this, to show that the thread was not done with the pages that were taken from it.
const TAKEN: u8 = 16;
/// The thread has waited too long for this pause to end.
const GAVE_UP: u8 = 32;

#[repr(C, align(64))]
struct Entry {
    is_inside: AtomicBool,
    requests: AtomicU8,
    /// The thread pointer; zero if the entry is vacant.
    thread: AtomicUsize,
    heap: AtomicUsize,
    /// Its part of [`THREAD_HELD`].
    held: AtomicUsize,
    /// The signature of its heap when that was measured.
    signature: AtomicUsize,
}

/// How long a paused thread waits before it does without its heap.
const MOST_PAUSES: usize = 400;

const FLUSH_BYTES: isize = STEP_BYTES as isize / 8;

type Block = [Entry; 1024];

#[unsafe(link_section = ".bss.tables")]
static BLOCKS: [AtomicPtr<Block>; 256] = [const { AtomicPtr::new(core::ptr::null_mut()) }; _];
static ENTRY_COUNT: AtomicUsize = AtomicUsize::new(0);
static THREAD_COUNT: AtomicUsize = AtomicUsize::new(0);
static COMEBACKS: AtomicUsize = AtomicUsize::new(0);
static NEEDS_FENCES: AtomicBool = AtomicBool::new(false);

fn entry_at(index: usize) -> Option<&'static Entry> {
    // SAFETY: the pointer is null or to zeroed atomics that `add_entry` mapped for ever.
    unsafe { BLOCKS.get(index / 1024)?.load(Acquire).as_ref() }?.get(index % 1024)
}

fn entries() -> impl Iterator<Item = &'static Entry> {
    (0..ENTRY_COUNT.load(SeqCst)).filter_map(entry_at)
}

#[inline(always)]
fn own_entry() -> Option<&'static Entry> {
    // SAFETY: it is zero or came from `entry_at`.
    unsafe { (thread::state().memory.entry.get() as *const Entry).as_ref() }
}

fn add_entry() -> Option<&'static Entry> {
    let index = ENTRY_COUNT.fetch_add(1, SeqCst);
    let slot = BLOCKS.get(index / 1024)?;
    if slot.load(Acquire).is_null() {
        let block = sys::map(0, size_of::<Block>(), sys::READ_WRITE, sys::ANONYMOUS).ok()?;
        if slot.compare_exchange(core::ptr::null_mut(), block as _, SeqCst, SeqCst).is_err() {
            // SAFETY: nobody has seen the mapping.
            let _ = unsafe { sys::unmap(block, size_of::<Block>()) };
        }
    }
    entry_at(index)
}

#[cold]
fn register() -> Option<&'static Entry> {
    let (local, own) = (&thread::state().memory, thread::pointer());
    if local.goes_without_entry.replace(true) {
        return None;
    }
    let take = |entry: &&Entry| {
        let is_taken = entry.thread.load(Relaxed) == 0
            && entry.thread.compare_exchange(0, own, SeqCst, Relaxed).is_ok();
        // How the heap began says nothing about pages that other threads barely begin.
        if is_taken && THREAD_COUNT.fetch_add(1, Relaxed) > 0 {
            BEFORE_START.set(0);
        }
        is_taken
    };
    // A thread that first calls after its exit handlers leaves its entry to the next on its stack.
    let found =
        entries().find(|entry| entry.thread.load(Relaxed) == own).or_else(|| entries().find(take));
    let entry = found.or_else(|| core::iter::from_fn(add_entry).find(take))?;
    fence(SeqCst);
    entry.requests.fetch_or(if NEEDS_FENCES.load(SeqCst) { FENCE } else { 0 }, SeqCst);
    local.entry.set(core::ptr::from_ref(entry) as usize);
    thread::watch_exit();
    Some(entry)
}

/// While this exists, no other thread touches the calling thread's heap.
pub struct Call(Option<&'static Entry>);

impl Call {
    /// Fails, rather than register the thread or answer a request.
    #[inline(always)]
    pub fn try_enter() -> Option<Self> {
        let entry = own_entry()?;
        entry.is_inside.store(true, Relaxed);
        compiler_fence(SeqCst);
        let call = Self(Some(entry));
        let requests = entry.requests.load(Acquire);
        (requests == 0
            || requests == FENCE && {
                entry.is_inside.swap(true, SeqCst);
                entry.requests.load(SeqCst) == FENCE
            })
        .then_some(call)
    }

    /// Fails if the manager has paused this thread and seems to have been stopped itself.
    #[inline(always)]
    pub fn enter() -> Option<Self> {
        Self::try_enter().or_else(Self::answer_requests)
    }

    #[cold]
    fn answer_requests() -> Option<Self> {
        let Some(entry) = own_entry().or_else(register) else { return Some(Self(None)) };
        loop {
            entry.is_inside.store(true, SeqCst);
            let requests = entry.requests.fetch_and(!(IDLE | ACKNOWLEDGE | TAKEN), SeqCst);
            if requests & TAKEN != 0 {
                COMEBACKS.fetch_add(1, Relaxed);
            }
            if requests & PAUSE == 0 {
                return Some(Self(Some(entry)));
            }
            entry.is_inside.store(false, Release);
            let is_resumed = |_| {
                futex::pause();
                entry.requests.load(Relaxed) & PAUSE == 0
            };
            if requests & GAVE_UP != 0 || !(0..MOST_PAUSES).any(is_resumed) {
                let give_up = |requests| (requests & PAUSE != 0).then_some(requests | GAVE_UP);
                let _ = entry.requests.fetch_update(Relaxed, Relaxed, give_up);
                return None;
            }
        }
    }

    /// Ends a call that may have changed which pages the thread owns.
    #[inline(always)]
    pub fn finish(self) {
        if let Some((entry, heap)) = self.0.zip(ThreadHeap::current()) {
            // SAFETY: we are inside a call.
            let signature = unsafe { heap.signature() };
            if entry.signature.load(Relaxed) != signature {
                // SAFETY: as above.
                unsafe { entry.measure(heap, MIB) };
            }
        }
    }
}

impl Drop for Call {
    #[inline(always)]
    fn drop(&mut self) {
        self.0.inspect(|entry| entry.is_inside.store(false, Release));
    }
}

impl Entry {
    /// A fall of less than `tolerance` is not passed on, since all threads share the total.
    ///
    /// # Safety
    /// No other thread is using the heap.
    #[inline(never)]
    unsafe fn measure(&self, heap: ThreadHeap, tolerance: usize) {
        self.heap.store(heap.0.get(), Relaxed);
        // SAFETY: passed on to the caller.
        let (signature, now) = unsafe { (heap.signature(), heap.held_bytes()) };
        self.signature.store(signature, Relaxed);
        let before = self.held.load(Relaxed);
        if now > before {
            THREAD_GROWN.raise(now - before, STEP_BYTES);
        } else if before - now <= tolerance {
            return;
        }
        self.held.store(now, Relaxed);
        THREAD_HELD.change(now as isize - before as isize);
    }

    fn heap(&self) -> Option<ThreadHeap> {
        NonZeroUsize::new(self.heap.load(Relaxed)).map(ThreadHeap)
    }

    fn vacate(&self) {
        self.heap.store(0, Relaxed);
        self.signature.store(0, Relaxed);
        THREAD_HELD.change(-(self.held.swap(0, Relaxed) as isize));
        self.requests.fetch_and(!TAKEN, Relaxed);
        self.is_inside.store(false, Release);
        if self.thread.swap(0, Release) != 0 {
            THREAD_COUNT.fetch_sub(1, Relaxed);
        }
    }

    fn resume(&self) {
        self.requests.fetch_and(!(PAUSE | GAVE_UP), Release);
    }
}

/// Counts bytes freed in shared pages. Returns whether to [`flush`].
#[inline(always)]
pub fn note_freed(bytes: usize) -> bool {
    let net_freed = &thread::state().memory.net_freed;
    net_freed.set(net_freed.get().wrapping_add(bytes as isize));
    net_freed.get() > FLUSH_BYTES
}

/// The same for bytes allocated.
#[inline(always)]
pub fn note_allocated(bytes: usize) -> bool {
    let net_freed = &thread::state().memory.net_freed;
    net_freed.set(net_freed.get().wrapping_sub(bytes as isize));
    net_freed.get() < -FLUSH_BYTES
}

#[cold]
pub fn flush() {
    match thread::state().memory.net_freed.take() {
        freed @ 0.. => NET_FREED.raise(freed as usize, STEP_BYTES),
        allocated => NET_FREED.reduce(allocated.unsigned_abs()),
    }
}

/// Has `end_heap` free the calling thread's heap, and gives up its entry.
pub fn end_thread(end_heap: impl FnOnce()) {
    let local = &thread::state().memory;
    local.goes_without_entry.set(true);
    let mut call = loop {
        match Call::enter() {
            Some(call) => break call,
            None => futex::pause(),
        }
    };
    end_heap();
    flush();
    local.entry.set(0);
    call.0.take().inspect(|entry| entry.vacate());
}

/// Threads that have called, and not ended.
pub fn count() -> usize {
    THREAD_COUNT.load(Relaxed)
}

/// Threads that have called again after losing their pages, since this was last asked.
pub fn take_comebacks() -> usize {
    COMEBACKS.swap(0, Relaxed)
}

/// Call this in a child that has lost its other threads.
pub fn forget_others() {
    let own = thread::pointer();
    entries().filter(|entry| entry.thread.load(Relaxed) != own).for_each(Entry::vacate);
}

/// Call this before any thread registers, if `membarrier` might get the process killed.
pub fn use_fences() {
    NEEDS_FENCES.store(true, SeqCst);
}

/// The right to pause other threads. One exists, behind the manager's lock.
pub struct Supervisor {
    is_tracking: bool,
    /// Where the search for idle threads goes on.
    cursor: usize,
}

/// Threads that are kept out of the allocator until this is dropped.
pub struct Paused([Option<&'static Entry>; 32]);

impl Supervisor {
    /// # Safety
    /// No other is used, and this one only by a thread that is not inside a [`Call`].
    pub const unsafe fn new() -> Self {
        Self { is_tracking: false, cursor: 0 }
    }

    pub fn is_tracking(&self) -> bool {
        self.is_tracking
    }

    /// # Safety
    /// While tracking, a call that begins from now on touches its thread's heap only inside a [`Call`].
    pub unsafe fn set_tracking(&mut self, is_tracking: bool) {
        self.is_tracking = is_tracking;
        request_of_all(ACKNOWLEDGE);
    }

    /// Pauses the calling thread's own entry, and those of `others` that are not inside a call.
    fn pause(&mut self, others: impl Iterator<Item = &'static Entry>) -> Paused {
        let mut paused = Paused([None; _]);
        let [own, rest @ ..] = &mut paused.0;
        *own = own_entry();
        let can_pause = |entry: &&Entry| {
            self.is_tracking && entry.requests.load(Acquire) & ACKNOWLEDGE == 0 && !is_own(entry)
        };
        let ask = |entry: &&Entry| _ = entry.requests.fetch_or(PAUSE, SeqCst);
        if rest
            .iter_mut()
            .zip(others.filter(can_pause).inspect(ask))
            .map(|(slot, entry)| *slot = Some(entry))
            .count()
            > 0
        {
            let is_fenced = fence_others();
            for slot in rest {
                let busy = slot.take_if(|entry| !is_fenced || entry.is_inside.load(SeqCst));
                busy.inspect(|entry| entry.resume());
            }
        }
        paused
    }

    /// Pauses the threads that own enough pages to be worth searching for holes.
    pub fn pause_large_owners(&mut self) -> Paused {
        self.pause(entries().filter(|entry| entry.held.load(Relaxed) >= 2 * MIB))
    }

    /// Takes the pages of threads that have made no call since it last passed them, and of others
    /// if the excess is urgent, but no more than `most_pages`. Returns how many threads lost theirs.
    pub fn take_excess(&mut self, excess: Excess, mut most_pages: usize) -> usize {
        let (count, first, mut passed, mut found) = (ENTRY_COUNT.load(SeqCst), self.cursor, 0, 0);
        let share = excess.shared.checked_div(THREAD_COUNT.load(Relaxed)).unwrap_or(0);
        let chosen = (first..count).chain(0..first).filter_map(|index| {
            (found < excess.bytes).then_some(())?;
            passed = index + 1;
            let entry = entry_at(index).filter(|entry| entry.held.load(Relaxed) > share)?;
            let requests = entry.requests.load(Relaxed);
            if requests & IDLE == 0 {
                entry.requests.fetch_or(IDLE, Relaxed);
            }
            let can_take = requests & ACKNOWLEDGE == 0 && !is_own(entry);
            (can_take && (requests & IDLE != 0 || found < excess.urgent)).then_some(())?;
            found += entry.held.load(Relaxed).saturating_sub(share);
            Some(entry)
        });
        let paused = self.pause(chosen);
        self.cursor = passed;
        paused.abandon_pages(1, share, &mut most_pages);
        paused.heaps(1).inspect(|(entry, _)| _ = entry.requests.fetch_or(TAKEN, Relaxed)).count()
    }

    /// Takes all the pages of every thread that can be paused, the caller included.
    pub fn take_all(&mut self) {
        let mut others = entries().filter(|entry| entry.held.load(Relaxed) > 0).peekable();
        while others.peek().is_some() {
            self.pause(&mut others).abandon_pages(1, 0, &mut { usize::MAX });
        }
        self.pause(others).abandon_pages(0, 0, &mut { usize::MAX });
    }
}

fn is_own(entry: &Entry) -> bool {
    own_entry().is_some_and(|own| core::ptr::eq(own, entry))
}

fn request_of_all(requests: u8) {
    fence(SeqCst);
    entries().for_each(|entry| _ = entry.requests.fetch_or(requests, SeqCst));
}

/// Returns false if no thread can be paused until it has acknowledged that it must fence itself.
fn fence_others() -> bool {
    if NEEDS_FENCES.load(SeqCst) || sandbox::unless_filtered(sys::fence_all_threads) == Some(Ok(()))
    {
        return true;
    }
    use_fences();
    request_of_all(FENCE | ACKNOWLEDGE);
    false
}

impl Paused {
    fn heaps(&self, skipped: usize) -> impl Iterator<Item = (&'static Entry, ThreadHeap)> {
        self.0.iter().skip(skipped).flatten().filter_map(|&entry| Some((entry, entry.heap()?)))
    }

    /// The first entry, which is the caller's own, can be `skipped`.
    fn abandon_pages(&self, skipped: usize, kept: usize, most_pages: &mut usize) {
        for (entry, heap) in self.heaps(skipped) {
            // SAFETY: its thread is paused or is this one, which nobody else can pause.
            unsafe {
                heap.abandon_pages(kept, most_pages);
                entry.measure(heap, 0);
            }
        }
        // The caller has completed their frees, and may have adopted pages that way.
        if let Some((own, heap)) = self.0[0].zip(ThreadHeap::current()) {
            // SAFETY: nobody else can pause this thread.
            unsafe { own.measure(heap, MIB) };
        }
    }

    /// The page, if a paused thread owns it and is not taking blocks from it.
    pub fn spare_page(&self, page: Page) -> Option<ExclusivePage<'_>> {
        // SAFETY: the thread stays paused while the result borrows this.
        self.heaps(0).find_map(|(_, heap)| unsafe { ExclusivePage::spare_in(heap, page) })
    }
}

impl Drop for Paused {
    fn drop(&mut self) {
        self.0.iter().skip(1).flatten().for_each(|entry| entry.resume());
    }
}
