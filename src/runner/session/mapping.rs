//! A session's shared memory, mapped into the runner.

use std::fs::File;
use std::ptr::NonNull;
use std::sync::atomic::AtomicU64;
#[cfg(target_os = "linux")]
use std::sync::atomic::Ordering::Relaxed;

use anyhow::{Context, Result, ensure};
use rustix::mm::{MapFlags, ProtFlags};

use super::{Snapshot, session_file};
use crate::protocol::session::{Capacity, Header, VARIABLE, View};
use crate::protocol::settings::Key;
use crate::runner::preload::Environment;

pub struct Session {
    /// Programs open the file through this descriptor.
    _file: File,
    base: NonNull<u8>,
    length: usize,
    capacity: Capacity,
}

// SAFETY: the mapping is only ever seen as atomic integers.
unsafe impl Sync for Session {}
// SAFETY: it belongs to no thread.
unsafe impl Send for Session {}

impl Session {
    /// Starts a session, with room for the profiler after the counters, and points a program's
    /// environment at it.
    pub fn create(extension_bytes: usize, environment: &mut Environment) -> Result<Self> {
        let capacity = Capacity::RUNNER;
        let create = || {
            let (file, address) =
                session_file::create((capacity.bytes() + extension_bytes) as u64)?;
            anyhow::Ok((Self::map(file, capacity, ProtFlags::READ | ProtFlags::WRITE)?, address))
        };
        let (session, address) = create().context("cannot make shared memory for the counters")?;
        session.initialize(extension_bytes);
        environment.set(VARIABLE, address);
        // With this a process that cannot join would print its counters into the program's output.
        environment.remove(Key::Stats.declaration().variable);
        Ok(session)
    }

    fn initialize(&self, extension_bytes: usize) {
        self.view().header.initialize(self.capacity, extension_bytes as u64);
    }

    /// Maps someone else's session. Storing to it would crash.
    pub fn open(file: File) -> Result<Self> {
        ensure!(session_file::is_sealed(&file), "the session's memory could shrink");
        let mut session = Self::map(file, Capacity { processes: 0, threads: 0 }, ProtFlags::READ)?;
        let capacity =
            session.view().header.capacity().filter(|capacity| capacity.bytes() <= session.length);
        session.capacity =
            capacity.context("the session is damaged, or another version of mishim's")?;
        Ok(session)
    }

    fn map(file: File, capacity: Capacity, protection: ProtFlags) -> Result<Self> {
        let length = usize::try_from(file.metadata()?.len())?;
        ensure!(
            length >= capacity.bytes().max(size_of::<Header>()),
            "the session's memory is too short"
        );
        // SAFETY: a new mapping at an address of the kernel's choice disturbs nothing.
        let base = unsafe {
            rustix::mm::mmap(std::ptr::null_mut(), length, protection, MapFlags::SHARED, &file, 0)
        }?;
        Ok(Self {
            _file: file,
            base: NonNull::new(base.cast()).context("mapped at zero")?,
            length,
            capacity,
        })
    }

    pub fn view(&self) -> View<'_> {
        // SAFETY: the mapping is page-aligned, was checked against the capacity, and cannot shrink.
        unsafe { View::new(self.base.as_ptr(), self.capacity) }
    }

    /// The profiler's part, which starts on a page boundary. Reading a page of it makes it resident.
    pub fn extension(&self) -> &[AtomicU64] {
        let offset = self.capacity.bytes();
        // SAFETY: the offset is within the mapping and aligned, and any bytes are valid atomics.
        unsafe {
            std::slice::from_raw_parts(
                self.base.as_ptr().add(offset).cast(),
                (self.length - offset) / 8,
            )
        }
    }

    pub fn snapshot(&self) -> Snapshot {
        Snapshot::of(self.view())
    }
}

#[cfg(target_os = "linux")]
impl Session {
    /// Lays out a session in the empty file that a running process has offered.
    pub fn adopt(file: File, extension_bytes: usize) -> Result<Self> {
        let capacity = Capacity::ATTACHED;
        session_file::size_and_seal(&file, (capacity.bytes() + extension_bytes) as u64)?;
        let session = Self::map(file, capacity, ProtFlags::READ | ProtFlags::WRITE)?;
        session.initialize(extension_bytes);
        Ok(session)
    }

    /// Tells the sessions of one machine apart.
    pub fn id(&self) -> u64 {
        rustix::fs::fstat(&self._file).map_or(0, |file| file.st_ino)
    }

    pub fn has_profiler(&self) -> bool {
        self.view().header.extension_bytes.load(Relaxed) != 0
    }

    /// Whether it began with an attach that has ended. An idle process has yet to leave it.
    pub fn has_lapsed(&self) -> bool {
        (1..crate::protocol::profile::clock::ticks())
            .contains(&self.view().header.lease.load(Relaxed))
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        // SAFETY: every view borrows from `self`.
        let _ = unsafe { rustix::mm::munmap(self.base.as_ptr().cast(), self.length) };
    }
}
