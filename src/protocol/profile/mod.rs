//! The profiler's tables, which fill a session's extension.
//!
//! A header and a record for each process come first. Modules, bins and frames follow, and are
//! shared out to all processes by counters that only grow. As in the rest of the session, every
//! field is an atomic integer and whoever follows an index checks it.

pub mod classes;
pub mod clock;
pub mod script;
pub mod timeline;

use core::ops::Range;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicU8, AtomicU32, AtomicU64};

use classes::LIFETIME_CLASSES;
use timeline::Timeline;

use super::session::{Capacity, EXTENSION_ALIGNMENT};

/// Changes with the layout.
pub const MAGIC: u64 = u64::from_le_bytes(*b"sample\x00\x04");
/// A deeper stack loses its outermost frames.
pub const MAX_DEPTH: usize = 256;
pub const MAX_SAMPLE_BYTES: u64 = 1 << 30;
pub const PATH_BYTES: usize = 968;
pub const BUILD_ID_BYTES: usize = 32;
/// Set in the owner of a bin that counts [`Process::unexplained_bytes`] and not blocks.
pub const GROWTH_BIN: u32 = 1 << 30;
const MODULES: usize = 2048;
const PROCESSES: usize = Capacity::RUNNER.processes as usize;

#[repr(C, align(64))]
pub struct Header {
    pub magic: AtomicU64,
    /// The mean number of bytes between samples; zero to record everything.
    pub sample_bytes: AtomicU64,
    pub seed: AtomicU64,
    /// How many blocks each process may follow at once.
    pub block_limit: AtomicU64,
    /// The fields of a [`clock::Clock`].
    pub first_tick: AtomicU64,
    pub tick_length: AtomicU64,
    /// Entries asked for, which can be more than there are.
    pub modules_claimed: AtomicU64,
    pub bins_claimed: AtomicU64,
    pub frames_claimed: AtomicU64,
    /// A futex that changes with each new module.
    pub modules_published: AtomicU32,
    /// Whether a runner waits on that, to open the module's file before it can be deleted.
    pub modules_watched: AtomicU32,
}

/// Estimated blocks and their requested bytes, both in units of 1 / [`Weight::ONE`]. Being
/// integers, a free takes away exactly what its allocation added.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Weight {
    pub count: u64,
    pub bytes: u64,
}

impl Weight {
    pub const ONE: u64 = 1 << 12;
}

/// A sum of weights, which one thread at a time may change.
#[repr(C)]
pub struct Total {
    count: AtomicU64,
    bytes: AtomicU64,
}

impl Total {
    pub fn get(&self) -> Weight {
        Weight { count: self.count.load(Relaxed), bytes: self.bytes.load(Relaxed) }
    }

    pub fn set(&self, weight: Weight) {
        self.count.store(weight.count, Relaxed);
        self.bytes.store(weight.bytes, Relaxed);
    }

    pub fn add(&self, more: Weight) {
        let Weight { count, bytes } = self.get();
        let (count, bytes) = (count.saturating_add(more.count), bytes.saturating_add(more.bytes));
        self.set(Weight { count, bytes });
    }

    pub fn subtract(&self, less: Weight) {
        let Weight { count, bytes } = self.get();
        let (count, bytes) = (count.saturating_sub(less.count), bytes.saturating_sub(less.bytes));
        self.set(Weight { count, bytes });
    }
}

/// The blocks of one [`classes::size_class`] that one stack allocated in one process.
#[repr(C, align(64))]
pub struct Bin {
    /// One more than the index of its process. Written last, so zero means that it is not ready.
    pub owner: AtomicU32,
    /// Its stack is `depth` frames from `first_frame` on, innermost first.
    pub first_frame: AtomicU32,
    pub depth: AtomicU32,
    pub smallest: AtomicU64,
    pub largest: AtomicU64,
    pub allocated: Total,
    pub live: Total,
    /// What was live at the peak whose number is `peak_number`. A new peak leaves the bins alone:
    /// until a bin next changes, what it holds is what it held then.
    pub at_peak: Total,
    pub peak_number: AtomicU64,
    /// Counts of freed blocks, as in [`Weight`], by [`classes::lifetime_class`].
    pub lifetimes: [AtomicU64; LIFETIME_CLASSES],
}

/// Belongs to the session's process record of the same index.
#[repr(C, align(64))]
pub struct Process {
    /// Nanoseconds from the start of the profile, and never zero once the sampler runs.
    pub started_ns: AtomicU64,
    /// Whether the sampler had to stop before the process did.
    pub stopped: AtomicU64,
    /// A set of [`script::Gap`].
    pub script_gaps: AtomicU64,
    /// Whether it holds an interpreter, and so takes what the runner posts in the next field: the
    /// resident bytes that it has gained outside its blocks.
    pub has_script: AtomicU64,
    pub unexplained_bytes: AtomicU64,
    /// Whether a change to the program's own mappings went unrecorded.
    pub missed_mappings: AtomicU64,
    /// Whether some that it has unmapped still count, until the sampler's lock is next taken.
    pub unmappings_wait: AtomicU64,
    /// How many times the heap has reached a new peak.
    pub peak_number: AtomicU64,
    pub peak_bytes: AtomicU64,
    /// The counters' peak at the latest sample. If it has risen since, the peak is yet to be noted.
    pub counted_peak_bytes: AtomicU64,
    /// How much of the counters' live bytes may still be its parent's.
    pub inherited_bytes: AtomicU64,
    /// Allocations that found no room for their stack.
    pub unattributed: Total,
    /// Allocations that found no room to be followed until their free.
    pub untracked: Total,
    pub timeline: Timeline,
}

/// An executable or a library.
#[repr(C, align(64))]
pub struct Module {
    /// Written last, so zero means that it is not ready.
    pub path_length: AtomicU32,
    pub build_id_length: AtomicU32,
    /// The first process to have it, or zero, and an address in its first mapping there.
    pub pid: AtomicU32,
    /// A futex that the runner sets once it holds the file.
    pub opened: AtomicU32,
    pub address: AtomicU64,
    pub build_id: [AtomicU8; BUILD_ID_BYTES],
    pub path: [AtomicU8; PATH_BYTES],
}

const _: () = assert!(size_of::<Bin>() == 256 && size_of::<Module>() == 1024);

/// A place in a module, which stays the same wherever the module is loaded; or else a
/// [`script::ScriptFrame`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Frame(pub u64);

impl Frame {
    /// Stands for any run of frames in modules that found no room.
    pub const UNKNOWN: Self = Self(0);
    const ADDRESS_BITS: u32 = 48;

    pub fn new(module: usize, address: u64) -> Self {
        Self(((module as u64 + 1) << Self::ADDRESS_BITS) | Self(address).address())
    }

    /// Code outside every module, such as a JIT's.
    pub fn generated(address: u64) -> Self {
        Self(Self(address).address())
    }

    pub fn module(self) -> Option<usize> {
        ((self.0 >> Self::ADDRESS_BITS) as usize).checked_sub(1)
    }

    /// Inside the call, less the module's load bias.
    pub fn address(self) -> u64 {
        self.0 & ((1 << Self::ADDRESS_BITS) - 1)
    }
}

const PROCESSES_OFFSET: usize = EXTENSION_ALIGNMENT;
const MODULES_OFFSET: usize =
    (PROCESSES_OFFSET + PROCESSES * size_of::<Process>()).next_multiple_of(EXTENSION_ALIGNMENT);
const BINS_OFFSET: usize = MODULES_OFFSET + MODULES * size_of::<Module>();

/// The length of an extension that has `table_bytes` for bins and frames, half for each.
pub const fn extension_bytes(table_bytes: usize) -> usize {
    BINS_OFFSET + table_bytes.next_multiple_of(2 * EXTENSION_ALIGNMENT)
}

/// Where the tables lie behind the header, in bytes. Each starts on a page boundary.
pub struct Layout {
    pub processes: Range<usize>,
    pub modules: Range<usize>,
    pub bins: Range<usize>,
    pub frames: Range<usize>,
}

impl Layout {
    /// None for a length that [`extension_bytes`] never gives.
    pub fn of(length: usize) -> Option<Self> {
        let half = length.checked_sub(BINS_OFFSET)? / 2;
        half.is_multiple_of(EXTENSION_ALIGNMENT).then_some(Self {
            processes: PROCESSES_OFFSET..MODULES_OFFSET,
            modules: MODULES_OFFSET..BINS_OFFSET,
            bins: BINS_OFFSET..BINS_OFFSET + half,
            frames: BINS_OFFSET + half..length,
        })
    }
}

/// The tables of a mapped extension.
#[derive(Clone, Copy)]
pub struct View<'a> {
    pub header: &'a Header,
    pub processes: &'a [Process],
    pub modules: &'a [Module],
    pub bins: &'a [Bin],
    pub frames: &'a [AtomicU64],
}

impl<'a> View<'a> {
    /// None if the memory is too short or not aligned to 64 bytes.
    pub fn new(memory: &'a [AtomicU64]) -> Option<Self> {
        let layout = Layout::of(size_of_val(memory))?;
        let part = |bytes: Range<usize>| memory.get(bytes.start / 8..bytes.end / 8);
        // SAFETY: these types consist of atomic integers, for which any bytes are valid.
        unsafe {
            Some(Self {
                header: entries(memory)?.first()?,
                processes: entries(part(layout.processes)?)?,
                modules: entries(part(layout.modules)?)?,
                bins: entries(part(layout.bins)?)?,
                frames: part(layout.frames)?,
            })
        }
    }
}

/// # Safety
/// `T` holds nothing but atomic integers.
unsafe fn entries<T>(words: &[AtomicU64]) -> Option<&[T]> {
    // SAFETY: the caller vouches for the type.
    let (misaligned, entries, _) = unsafe { words.align_to() };
    misaligned.is_empty().then_some(entries)
}
