//! Joining the session whose shared memory holds this process's counters. No descriptor stays open.

use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize};

use super::file;
use crate::protocol::session::{Capacity, Header, View};
use crate::shim::os::sys::{self, File};

static BASE: AtomicUsize = AtomicUsize::new(0);
/// Private copies, since anyone in the session can change the header.
static PROCESSES: AtomicU32 = AtomicU32::new(0);
static THREADS: AtomicU32 = AtomicU32::new(0);
static ALONE: AtomicBool = AtomicBool::new(false);
static PRIVATE: AtomicBool = AtomicBool::new(false);

pub fn view() -> Option<View<'static>> {
    let base = BASE.load(Acquire);
    let capacity = Capacity { processes: PROCESSES.load(Relaxed), threads: THREADS.load(Relaxed) };
    // SAFETY: `adopt` was given a mapping of this capacity, and no view outlives a fork.
    (base != 0).then(|| unsafe { View::new(base as *const u8, capacity) })
}

/// Whether there is no runner to read the counters.
pub fn is_alone() -> bool {
    ALONE.load(Relaxed)
}

/// Whether the session is in private memory, of which a forked child simply keeps its copy.
pub fn is_private() -> bool {
    PRIVATE.load(Relaxed)
}

/// # Safety
/// `base` is a writable mapping of `capacity.bytes()`.
unsafe fn adopt(base: usize, capacity: Capacity) {
    PROCESSES.store(capacity.processes, Relaxed);
    THREADS.store(capacity.threads, Relaxed);
    BASE.store(base, Release);
}

/// The part of a session's file that belongs to the profiler.
pub struct Extension {
    pub file: File,
    pub offset: usize,
    /// Zero without the profiler. The file is at least this long past the offset.
    pub length: usize,
}

/// Joins the session at an address that the runner gave.
pub fn join(address: &[u8]) -> Option<Extension> {
    let (file, file_bytes) = file::open(address)?;
    let mut bytes = [0; size_of::<Header>()];
    file.read_at(0, &mut bytes).ok()?;
    // SAFETY: any bytes are a valid header.
    let header: Header = unsafe { core::mem::transmute(bytes) };
    let capacity = header.capacity().filter(|capacity| capacity.bytes() <= file_bytes)?;
    let offset = capacity.bytes();
    // SAFETY: that is what is mapped, and the file cannot shrink.
    unsafe { adopt(file.map_shared(0, offset).ok()?, capacity) };
    let length = (header.extension_bytes.into_inner() as usize).min(file_bytes - offset);
    Some(Extension { file, offset, length })
}

/// Starts a session for this process only, unless it has one.
pub fn begin_alone() -> Option<()> {
    view().is_none().then_some(())?;
    let base = file::map_alone(Capacity::ALONE.bytes())?;
    // SAFETY: that is what was just mapped.
    unsafe { adopt(base, Capacity::ALONE) };
    ALONE.store(true, Relaxed);
    view().map(|view| view.header.initialize(Capacity::ALONE, 0))
}

/// Starts a session that nobody else sees and that never ends, for a process that has none.
#[cfg(target_os = "linux")]
pub fn begin_private() -> sys::Result<()> {
    let base = sys::map(0, Capacity::ALONE.bytes(), sys::READ_WRITE, sys::ANONYMOUS)?;
    PRIVATE.store(true, Relaxed);
    // SAFETY: that is what was just mapped.
    unsafe { adopt(base, Capacity::ALONE) };
    Ok(())
}

/// Unmaps a session that [`begin_alone`] started.
///
/// # Safety
/// No reference into it is used again.
pub unsafe fn leave_alone() {
    let base = BASE.swap(0, Relaxed);
    if base != 0 {
        // SAFETY: passed on to the caller.
        let _ = unsafe { sys::unmap(base, Capacity::ALONE.bytes()) };
    }
}
