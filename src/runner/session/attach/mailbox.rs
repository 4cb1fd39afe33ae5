//! The mailbox in the library of a running process.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::mem::offset_of;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use procfs_core::process::{MMPermissions, MMapPath, MemoryMap, MemoryMaps};
use rustix::fs::FlockOperation;

use crate::protocol::attach::{Answer, Mailbox, RELEASE, SIGNATURE, Switches};
use crate::runner::os::proc;
use crate::runner::preload::library;

/// More than the library's data takes.
const MOST_DATA_BYTES: u64 = 1 << 20;

pub struct RemoteMailbox {
    /// The process's folder in /proc.
    pub folder: PathBuf,
    /// It stands for one program's memory, so no write can land after an exec or on a reused PID.
    memory: File,
    address: u64,
}

impl RemoteMailbox {
    /// Locks out other runners for as long as it lives.
    pub fn open(pid: u32) -> Result<Self> {
        let (folder, _) = proc::maps_for_user(pid)?;
        let memory = match File::options().read(true).write(true).open(folder.join("mem")) {
            Err(error) if error.kind() == ErrorKind::PermissionDenied => bail!(
                "the kernel does not let this user trace process {pid} \
                 (see kernel.yama.ptrace_scope); try again with sudo"
            ),
            opened => opened.with_context(|| format!("cannot open the memory of process {pid}"))?,
        };
        let MemoryMaps { 0: maps, .. } =
            proc::parse(proc::maps_for_user(pid)?.1.as_bytes()).context("cannot read its map")?;
        let is_shim = |map: &&MemoryMap| match &map.pathname {
            MMapPath::Path(path) => library::is_shim(Path::new(path)),
            _ => false,
        };
        ensure!(
            maps.iter().any(|map| is_shim(&map)),
            "process {pid} has not loaded mishim's library; restart it under `mishim run`, or see \
             `mishim doctor --pid {pid}`"
        );
        let data = maps.iter().filter(is_shim).filter(|it| it.perms.contains(MMPermissions::WRITE));
        let found = data.filter_map(|map| search(&memory, map)).next();
        let mailbox = found.map(|address| Self { folder, memory, address });
        let is_ours = |it: &Self| it.read(offset_of!(Mailbox, release)).ok() == Some(RELEASE);
        let Some(mailbox) = mailbox.filter(is_ours) else {
            bail!(
                "process {pid} has the library of another release of mishim; use that release's \
                 runner if it has `profile --pid`, or restart the process with this one"
            )
        };
        let locked = rustix::fs::flock(&mailbox.memory, FlockOperation::NonBlockingLockExclusive);
        ensure!(locked != Err(rustix::io::Errno::WOULDBLOCK), super::already_profiled(pid));
        Ok(mailbox)
    }

    /// Has the next allocation look at the request.
    pub fn ask(&self, id: u64, deadline: u64, copy_interval: u64) -> io::Result<()> {
        self.set_deadline(deadline)?;
        self.write(offset_of!(Mailbox, request.copy_interval), &copy_interval.to_ne_bytes())?;
        self.write(offset_of!(Mailbox, request.id), &id.to_ne_bytes())?;
        self.write(offset_of!(Mailbox, switches), &Switches::DIVERTED)
    }

    pub fn set_deadline(&self, deadline: u64) -> io::Result<()> {
        self.write(offset_of!(Mailbox, request.deadline), &deadline.to_ne_bytes())
    }

    pub fn set_ready(&self, id: u64) -> io::Result<()> {
        self.write(offset_of!(Mailbox, request.ready), &id.to_ne_bytes())
    }

    /// The answer to that request with its detail, if there is one yet.
    pub fn reply(&self, id: u64) -> io::Result<Option<(Answer, i32)>> {
        if self.read(offset_of!(Mailbox, reply.id))? != id {
            return Ok(None);
        }
        let both = self.read(offset_of!(Mailbox, reply.answer))?;
        Ok(Answer::from_code(both as u8).map(|answer| (answer, (both >> 32) as i32)))
    }

    /// False once the process has ended or executed another program.
    pub fn is_there(&self) -> bool {
        self.read(0).is_ok()
    }

    fn read(&self, offset: usize) -> io::Result<u64> {
        let mut bytes = [0; 8];
        self.memory.read_exact_at(&mut bytes, self.address + offset as u64)?;
        Ok(u64::from_le_bytes(bytes))
    }

    fn write(&self, offset: usize, bytes: &[u8]) -> io::Result<()> {
        self.memory.write_all_at(bytes, self.address + offset as u64)
    }
}

fn search(memory: &File, map: &MemoryMap) -> Option<u64> {
    let (start, end) = map.address;
    let mut data = vec![0; (end - start).min(MOST_DATA_BYTES) as usize];
    memory.read_exact_at(&mut data, start).ok()?;
    let place = data.chunks(align_of::<Mailbox>()).position(|it| it.starts_with(&SIGNATURE))?;
    Some(start + (place * align_of::<Mailbox>()) as u64)
}
