//! The shared memory in which processes keep their counters.
//!
//! A session is one sealed memory file: a header, a record for each process, a slot for each
//! thread, and then an extension that belongs to the profiler. Any process of the session can
//! scribble on any of it, so every field is an atomic integer and every index is checked.

use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicI64, AtomicU8, AtomicU32, AtomicU64};

use super::boost::{Boost, BoostReport};
use super::values::choice;

/// Names the session to join, as `RUNNER_PID:DESCRIPTOR:ID`.
pub const VARIABLE: &str = "MISHIM_SESSION";
/// Starts the names of the memory file and of the runner's socket. The ID follows.
pub const NAME_PREFIX: &str = "mishim-session-";
/// Changes with the layout: a shim joins only a session that it understands.
pub const MAGIC: u64 = u64::from_le_bytes(*b"mishim\x00\x03");

/// Requests of up to 16 bytes, up to 32, and so on. The last class takes all the rest.
pub const SIZE_CLASSES: usize = 24;
/// A thread adds to its process's live bytes once it is this far ahead or behind.
pub const PENDING_LIMIT: i64 = 32 << 10;
pub const COMMAND_BYTES: usize = 144;
/// Stands for the PID of a child forked under a seccomp filter, which may forbid asking for it.
pub const UNKNOWN_PID: u32 = u32::MAX;
/// The extension starts on a multiple of this, which every page size divides.
pub const EXTENSION_ALIGNMENT: usize = 64 << 10;

pub const fn size_class(size: usize) -> usize {
    let class = ((size.saturating_sub(1) | 15).ilog2() - 3) as usize;
    if class < SIZE_CLASSES { class } else { SIZE_CLASSES - 1 }
}

/// The largest request in a class; the last class has none.
pub const fn class_limit(class: usize) -> Option<u64> {
    if class + 1 < SIZE_CLASSES { Some(16 << class) } else { None }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Capacity {
    pub processes: u32,
    /// Threads alive at once, summed over every process that has run.
    pub threads: u32,
}

impl Capacity {
    pub const RUNNER: Self = Self { processes: 16384, threads: 32768 };
    /// Under a bare preload each process has a session of its own.
    pub const ALONE: Self = Self { processes: 1, threads: 4096 };
    /// A process that a runner attached to, and those that it forks. Each has one slot.
    pub const ATTACHED: Self = Self { processes: 1024, threads: 1024 };

    const fn slots_offset(self) -> usize {
        size_of::<Header>() + self.processes as usize * size_of::<Process>()
    }

    /// The size of the counters, which is also the offset of the extension.
    pub const fn bytes(self) -> usize {
        (self.slots_offset() + self.threads as usize * size_of::<Slot>())
            .next_multiple_of(EXTENSION_ALIGNMENT)
    }
}

#[repr(C, align(64))]
pub struct Header {
    pub magic: AtomicU64,
    pub process_capacity: AtomicU32,
    pub thread_capacity: AtomicU32,
    /// Records asked for, which can be more than there are.
    pub processes_claimed: AtomicU64,
    pub slots_claimed: AtomicU64,
    /// The length of the extension; zero without the profiler.
    pub extension_bytes: AtomicU64,
    /// When the profile began, since 1970.
    pub started_unix_ns: AtomicU64,
    /// The tick after which processes leave a session that began with an attach; otherwise zero.
    pub lease: AtomicU64,
    /// Whether the runner answers [`Process::awaits_reading`].
    pub is_watched: AtomicU32,
    /// A futex on which the runner waits. Whoever wakes it adds one.
    pub wakeups: AtomicU32,
}

impl Header {
    pub fn initialize(&self, capacity: Capacity, extension_bytes: u64) {
        self.process_capacity.store(capacity.processes, Relaxed);
        self.thread_capacity.store(capacity.threads, Relaxed);
        self.extension_bytes.store(extension_bytes, Relaxed);
        self.magic.store(MAGIC, Relaxed);
    }

    /// The capacity, if this is a header that we understand.
    pub fn capacity(&self) -> Option<Capacity> {
        let capacity = Capacity {
            processes: self.process_capacity.load(Relaxed),
            threads: self.thread_capacity.load(Relaxed),
        };
        let plausible = capacity.processes <= Capacity::RUNNER.processes
            && capacity.threads <= Capacity::RUNNER.threads;
        (self.magic.load(Relaxed) == MAGIC && plausible).then_some(capacity)
    }
}

choice! {
    /// Which allocator serves a process's new blocks, and if it is the system's, why.
    HeapState {
        BelowStart = "below-start",
        Mimalloc = "mimalloc",
        SystemChosen = "chosen",
        NotSelected = "not-selected",
        AddressSpaceLimited = "address-space-limited",
        MemoryLocked = "memory-locked",
        MemoryRefused = "memory-refused",
        OwnAllocator = "own-allocator",
        Perturbed = "perturbed",
        StrictSeccomp = "strict-seccomp",
        MallocDebug = "malloc-debug",
        RepointRefused = "repoint-refused",
    }
}

impl HeapState {
    /// Completes "on the system's heap because ...".
    pub fn reason(self) -> &'static str {
        match self {
            Self::BelowStart => "less than start-after was allocated",
            Self::Mimalloc => "",
            Self::SystemChosen => "heap is set to system",
            Self::NotSelected => "only or except left the program out",
            Self::AddressSpaceLimited => "an address-space or data limit leaves mimalloc no room",
            Self::MemoryLocked => "the program locks all its memory",
            Self::MemoryRefused => "the kernel refused mimalloc its memory",
            Self::OwnAllocator => {
                "another allocator is loaded, with functions of its own that take blocks"
            }
            Self::Perturbed => "the program set M_PERTURB, which only glibc offers",
            Self::StrictSeccomp => "the program entered strict seccomp mode",
            Self::MallocDebug => "glibc's malloc debugging is in use",
            Self::RepointRefused => {
                "the kernel refused repoint-libc, without which plugins can abort"
            }
        }
    }
}

choice! {
    /// Something that kept huge pages from a process. Each is one bit of [`Process::obstacles`].
    Obstacle {
        TransparentPagesOff = "transparent-pages-off",
        DisabledByProgram = "disabled-by-program",
        Sandboxed = "sandboxed",
        PoolMissing = "pool-missing",
        PoolLow = "pool-low",
    }
}

/// The background thread's name, as the kernel shows it.
pub const THREAD_NAME: &core::ffi::CStr = c"mishim-memory";

/// What `--stats` says of the background thread.
pub fn thread_summary(has_run: bool) -> &'static str {
    if has_run { "the background thread ran" } else { "no background thread ran" }
}

/// One program in one process. A fork and an exec each begin a new record.
#[repr(C, align(64))]
pub struct Process {
    /// Written last, so zero means that the record is not ready.
    pub pid: AtomicU32,
    pub parent: AtomicU32,
    /// One more than the index of the record that this one was forked from; zero after an exec.
    pub forked_from: AtomicU32,
    /// Threads that found no slot. They share one, so their counts can be low.
    pub threads_without_slot: AtomicU32,
    /// A [`HeapState`].
    pub heap: AtomicU8,
    /// Whether mimalloc has ever served it.
    pub used_mimalloc: AtomicU8,
    pub obstacles: AtomicU8,
    /// Whether `malloc` resolves to something in front of the shim.
    pub shadowed: AtomicU8,
    /// A [`super::settings::ZoneModel`]: the route by which the zone code has freed a block.
    pub zone_model: AtomicU8,
    /// Whether it ended through `exit`, which runs its destructors.
    pub exited: AtomicU8,
    /// Whether the background thread has run in it.
    pub ran_thread: AtomicU8,
    /// Usable bytes, without what the threads have pending. A forked child starts with its parent's.
    pub live_bytes: AtomicI64,
    pub peak_live_bytes: AtomicI64,
    /// The process's own reading of its [`super::residency::Residency`] as it exits.
    pub final_anonymous_bytes: AtomicU64,
    pub final_huge_bytes: AtomicU64,
    /// Its own reading of its peak resident memory as it exits.
    pub final_peak_resident_bytes: AtomicU64,
    pub boosts: [BoostReport; Boost::ALL.len()],
    /// The arguments, separated by spaces, cut short or ended by a zero.
    pub command: [AtomicU8; COMMAND_BYTES],
    /// Free memory in mimalloc's heap that the kernel has not got back, at the latest look.
    pub free_resident_bytes: AtomicU64,
    /// All that has been given back so far.
    pub returned_bytes: AtomicU64,
    /// Under the profiler, the part of the live bytes that is in blocks with mappings of their own.
    pub mapped_block_bytes: AtomicI64,
    /// The address of its [`super::mappings::MappingList`], or zero.
    pub mapping_list: AtomicU64,
    /// A futex, set while the exiting process waits for the runner to read its memory map.
    pub awaits_reading: AtomicU32,
}

/// One thread's counters. A thread that ends leaves them to the next thread of its process.
#[repr(C, align(64))]
pub struct Slot {
    /// Usable bytes gained since the thread last added to [`Process::live_bytes`].
    pub pending_bytes: AtomicI64,
    /// The highest that `pending_bytes` has been since then.
    pub pending_peak: AtomicI64,
    pub bytes_requested: AtomicU64,
    pub frees: AtomicU64,
    /// Allocations by [`size_class`].
    pub size_classes: [AtomicU64; SIZE_CLASSES],
    pub reallocations: AtomicU64,
    /// One more than the index of its process's record.
    pub owner: AtomicU32,
}

const _: () = assert!(size_of::<Process>() == 384 && size_of::<Slot>() == 256);

/// The counters of a mapped session.
#[derive(Clone, Copy)]
pub struct View<'a> {
    pub header: &'a Header,
    pub processes: &'a [Process],
    pub slots: &'a [Slot],
}

impl View<'_> {
    /// # Safety
    /// `base` is aligned to 64 bytes, and `capacity.bytes()` from it stay readable for the view's
    /// lifetime.
    pub unsafe fn new(base: *const u8, capacity: Capacity) -> Self {
        use core::slice::from_raw_parts;
        // SAFETY: the caller vouches for the range, all three parts lie inside it at multiples of
        // 64 bytes, and any bytes are valid atomic integers.
        unsafe {
            let processes = base.add(size_of::<Header>()).cast();
            let slots = base.add(capacity.slots_offset()).cast();
            Self {
                header: &*base.cast(),
                processes: from_raw_parts(processes, capacity.processes as usize),
                slots: from_raw_parts(slots, capacity.threads as usize),
            }
        }
    }

    pub fn claimed_processes(&self) -> &[Process] {
        claimed(self.processes, &self.header.processes_claimed)
    }

    pub fn claimed_slots(&self) -> &[Slot] {
        claimed(self.slots, &self.header.slots_claimed)
    }
}

fn claimed<'a, T>(all: &'a [T], count: &AtomicU64) -> &'a [T] {
    all.get(..count.load(Relaxed) as usize).unwrap_or(all)
}

/// A process's counters, summed over its threads.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    pub size_classes: [u64; SIZE_CLASSES],
    pub reallocations: u64,
    pub frees: u64,
    pub bytes_requested: u64,
    pending_bytes: i64,
    pending_peaks: i64,
}

impl Tally {
    pub fn add(&mut self, slot: &Slot) {
        let add =
            |sum: &mut u64, counter: &AtomicU64| *sum = sum.saturating_add(counter.load(Relaxed));
        for (sum, counter) in self.size_classes.iter_mut().zip(&slot.size_classes) {
            add(sum, counter);
        }
        add(&mut self.reallocations, &slot.reallocations);
        add(&mut self.frees, &slot.frees);
        add(&mut self.bytes_requested, &slot.bytes_requested);
        self.pending_bytes = self.pending_bytes.saturating_add(slot.pending_bytes.load(Relaxed));
        self.pending_peaks = self.pending_peaks.saturating_add(slot.pending_peak.load(Relaxed));
    }

    pub fn allocations(&self) -> u64 {
        self.size_classes.iter().fold(0, |sum, &count| sum.saturating_add(count))
    }

    /// Never negative, although freeing blocks that bypassed the shim can make the sum so.
    pub fn live_bytes(&self, process: &Process) -> u64 {
        process.live_bytes.load(Relaxed).saturating_add(self.pending_bytes).max(0) as u64
    }

    /// Exact for one thread; each further thread adds up to twice [`PENDING_LIMIT`] of error.
    pub fn peak_live_bytes(&self, process: &Process) -> u64 {
        let latest = process.live_bytes.load(Relaxed).saturating_add(self.pending_peaks);
        process.peak_live_bytes.load(Relaxed).max(latest).max(0) as u64
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_class_ends_at_its_limit() {
        assert_eq!(size_class(0), 0);
        for class in 0..SIZE_CLASSES - 1 {
            let limit = class_limit(class).unwrap() as usize;
            assert_eq!((size_class(limit), size_class(limit + 1)), (class, class + 1));
        }
        assert_eq!(size_class(usize::MAX), SIZE_CLASSES - 1);
    }
}
