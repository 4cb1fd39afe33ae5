//! Finding the running processes that keep counters, by the memory that they have mapped.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::os::unix::fs::{FileExt, MetadataExt};

use anyhow::{Context, Result};
use procfs_core::process::MemoryMaps;
use rustix::fs::{MemfdFlags, SealFlags};

use super::{Session, session_file};
use crate::protocol::residency::kib_field;
use crate::protocol::session::{Capacity, Header, NAME_PREFIX};
use crate::runner::os::proc;

/// Tells the sessions of one machine apart.
pub type SessionId = u64;

/// A process that has a session mapped. That includes the session's runner.
pub struct Member {
    pub pid: u32,
    start: u64,
    end: u64,
}

/// What the kernel says of a process.
pub struct Description {
    /// The ID that the process knows itself by, which differs inside a container.
    pub own_pid: u32,
    pub parent: u32,
    pub program: String,
    /// As it is now: servers rewrite theirs.
    pub command: String,
    pub resident_bytes: Option<u64>,
}

/// Covers the processes that we may inspect: our own, or for root all.
pub fn by_session() -> Result<BTreeMap<SessionId, Vec<Member>>> {
    fs::read_dir("/proc").context("cannot list the processes in /proc")?;
    let mut sessions = BTreeMap::<_, Vec<_>>::new();
    for (id, member) in proc::pids().flat_map(of_process) {
        sessions.entry(id).or_default().push(member);
    }
    Ok(sessions)
}

pub fn of_process(pid: u32) -> Vec<(SessionId, Member)> {
    let name = format!("/memfd:{NAME_PREFIX}");
    let maps = fs::read(format!("/proc/{pid}/maps")).unwrap_or_default();
    let maps = String::from_utf8_lossy(&maps);
    maps.lines()
        .filter(|line| line.contains(&name))
        .filter_map(|line| parse_mapping(pid, line))
        .collect()
}

/// Only a mapping from the start of the file holds the counters.
fn parse_mapping(pid: u32, line: &str) -> Option<(SessionId, Member)> {
    let map = proc::parse::<MemoryMaps>(line.as_bytes())?.0.pop()?;
    let (start, end) = map.address;
    (map.offset == 0).then_some((map.inode, Member { pid, start, end }))
}

/// The session's file. If no runner holds it and we are not root, a copy of its counters.
pub fn open(id: SessionId, members: &[Member]) -> Result<File> {
    let through_mapping = |Member { pid, start, end }: &Member| {
        let link = format!("/proc/{pid}/map_files/{start:x}-{end:x}");
        session_file::open_link(link.as_ref(), "", false).ok()?
    };
    let through_runner = |member: &Member| session_file::of_runner(member.pid);
    let mut files =
        members.iter().filter_map(through_mapping).chain(members.iter().filter_map(through_runner));
    match files.find(|file| file.metadata().is_ok_and(|found| found.ino() == id)) {
        Some(file) => Ok(file),
        None => copy_counters(members.first().context("it has ended")?)
            .context("its memory is closed to us; try again as root, or start it with `mishim run --stats --wait-all`"),
    }
}

/// Reads only the records in use, since reading the rest would make it resident in the process.
fn copy_counters(member: &Member) -> Result<File> {
    let memory = File::open(format!("/proc/{}/mem", member.pid))?;
    let flags = MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING;
    let copy = File::from(rustix::fs::memfd_create("copy", flags)?);
    copy.set_len(Capacity::RUNNER.bytes() as u64)?;
    rustix::fs::fcntl_add_seals(&copy, SealFlags::SHRINK)?;
    let transfer = |offset: usize, length: usize| {
        let mut bytes = vec![0; length];
        memory.read_exact_at(&mut bytes, member.start + offset as u64)?;
        copy.write_all_at(&bytes, offset as u64)
    };
    transfer(0, size_of::<Header>())?;
    if let Ok(session) = Session::open(copy.try_clone()?) {
        let view = session.view();
        let offset = |part: *const ()| part.addr() - std::ptr::from_ref(view.header).addr();
        transfer(offset(view.processes.as_ptr().cast()), size_of_val(view.claimed_processes()))?;
        transfer(offset(view.slots.as_ptr().cast()), size_of_val(view.claimed_slots()))?;
    }
    Ok(copy)
}

/// `None` once the process has ended.
pub fn describe(pid: u32) -> Option<Description> {
    let read = |file| fs::read(format!("/proc/{pid}/{file}")).ok();
    let (status, command) = (read("status")?, read("cmdline")?);
    let text = String::from_utf8_lossy(&status);
    let field = |label| text.lines().find_map(|line| line.strip_prefix(label));
    let last_number = |label| field(label)?.split_whitespace().last()?.parse().ok();
    let hugetlb = kib_field(&status, b"HugetlbPages:").unwrap_or(0);
    Some(Description {
        own_pid: last_number("NSpid:").unwrap_or(pid),
        parent: last_number("PPid:")?,
        program: String::from_utf8_lossy(read("comm")?.trim_ascii_end()).into_owned(),
        command: String::from_utf8_lossy(&command).replace('\0', " ").trim_end().to_owned(),
        resident_bytes: kib_field(&status, b"VmRSS:").map(|bytes| bytes + hugetlb),
    })
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::Ordering::Relaxed;

    use super::*;
    use crate::runner::preload::Environment;

    #[test]
    fn a_copy_holds_the_counters_of_the_original() {
        let session = Session::create(0, &mut Environment::default()).unwrap();
        let view = session.view();
        view.header.processes_claimed.store(2, Relaxed);
        view.header.slots_claimed.store(3, Relaxed);
        view.processes[1].pid.store(77, Relaxed);
        view.slots[2].owner.store(2, Relaxed);
        view.slots[2].frees.store(5, Relaxed);
        let ours = (std::process::id(), std::ptr::from_ref(view.header).addr() as u64);
        let sessions = by_session().unwrap();
        let us = sessions.values().flatten().find(|it| (it.pid, it.start) == ours).unwrap();
        let copied = Session::open(copy_counters(us).unwrap()).unwrap().snapshot();
        assert_eq!((copied.processes[0].pid, copied.total().frees), (Some(77), 5));
    }
}
