//! How a runner starts the profiler in a process that is already running.
//!
//! The runner writes a [`Request`] and the [`Switches`] through `/proc/PID/mem`, so the kernel
//! decides who may. The next allocation makes a memory file and waits while the runner opens it
//! through `/proc/PID/fd` and lays out a session in it. The process thus needs no path or socket
//! that leads to the runner, whatever its user and namespaces.

use core::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, AtomicUsize};

use super::values::choice;
use super::{profile, session};

/// Marks the mailbox in the library's data.
pub const SIGNATURE: [u8; 16] = *b"mishim mailbox\x00\x01";
/// Differs between releases, and between layouts of shared memory.
pub const RELEASE: u64 = {
    let mut hash = session::MAGIC.rotate_left(32) ^ profile::MAGIC;
    let mut version = env!("CARGO_PKG_VERSION").as_bytes();
    while let [byte, rest @ ..] = version {
        (hash, version) = (hash.wrapping_mul(0x100_0000_01b3) ^ *byte as u64, rest);
    }
    hash
};

/// The first two fields stay where they are in every release.
#[repr(C, align(64))]
pub struct Mailbox {
    pub signature: [u8; 16],
    pub release: u64,
    pub switches: Switches,
    pub request: Request,
    pub reply: Reply,
}

/// These lie together so that one write diverts all calls: a runner can be killed between two.
#[repr(C)]
pub struct Switches {
    /// One more than the largest size that each fast path of `malloc` serves.
    pub size_limits: [AtomicUsize; 2],
    pub counting: AtomicBool,
    /// Whether counted allocations that miss the fast path look at the request and the lease.
    pub polling: AtomicBool,
}

impl Switches {
    /// Both fast paths closed and both flags set. The shim recovers from this at any moment.
    pub const DIVERTED: [u8; 18] = [0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1, 1];
}

/// Times are in the ticks of [`profile::clock`], which no namespace shifts.
#[repr(C)]
pub struct Request {
    /// Tells requests apart, and ends the name of the memory file.
    pub id: AtomicU64,
    pub deadline: AtomicU64,
    /// How often the process copies its counts to the session.
    pub copy_interval: AtomicU64,
    /// The ID of the request whose session has been laid out.
    pub ready: AtomicU64,
}

#[repr(C)]
pub struct Reply {
    /// The request that the rest answers. Written last.
    pub id: AtomicU64,
    /// An [`Answer`].
    pub answer: AtomicU32,
    /// A descriptor or an `errno` value.
    pub detail: AtomicU32,
}

choice! {
    Answer {
        /// The deadline has passed, or the runner was too slow to lay out the session.
        Late = "late",
        /// The file is open, and a thread waits for [`Request::ready`].
        Offered = "offered",
        Sampling = "sampling",
        /// Another runner holds the lease.
        Busy = "busy",
        /// It was started under the profiler.
        Profiled = "profiled",
        Sandboxed = "sandboxed",
        Failed = "failed",
    }
}

impl Mailbox {
    pub const fn new() -> Self {
        // SAFETY: zeros are valid for integers and flags.
        Self { signature: SIGNATURE, release: RELEASE, ..unsafe { core::mem::zeroed() } }
    }
}
