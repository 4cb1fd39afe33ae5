//! Whether a process's seccomp filters let it start the profiler. A filter may kill for a call that
//! it forbids, so that has to be known before the process is asked.

use std::collections::BTreeSet;
use std::ptr::null_mut;
use std::{fs, io};

use anyhow::{Result, bail, ensure};
use libc::{c_long, pid_t, sock_filter};

use crate::protocol::filter_program;
use crate::protocol::session::THREAD_NAME;

const PTRACE_SECCOMP_GET_FILTER: u32 = 0x420c;
const CAP_SYS_ADMIN: u32 = 21;

/// The calls that the shim makes for an attach, with the arguments that a filter might look at.
fn calls() -> impl Iterator<Item = (&'static str, c_long, [i32; 4])> {
    let (anonymous, writable) =
        (libc::MAP_PRIVATE | libc::MAP_ANONYMOUS, libc::PROT_READ | libc::PROT_WRITE);
    let unreserved = anonymous | libc::MAP_NORESERVE;
    let maps = [libc::MAP_SHARED, anonymous, unreserved, unreserved | libc::MAP_FIXED];
    let advice =
        [libc::MADV_DONTNEED, libc::MADV_DONTDUMP, libc::MADV_WIPEONFORK, libc::MADV_HUGEPAGE];
    let waits = [libc::FUTEX_WAIT, libc::FUTEX_WAKE];
    let waits = waits.into_iter().flat_map(|it| [it, it | libc::FUTEX_PRIVATE_FLAG]);
    let sealable = (libc::MFD_CLOEXEC | libc::MFD_ALLOW_SEALING) as i32;
    [
        ("memfd_create", libc::SYS_memfd_create, [1, sealable, 0, 0]),
        ("fcntl", libc::SYS_fcntl, [3, libc::F_GET_SEALS, 0, 0]),
        ("fstat", libc::SYS_fstat, [3, 1, 0, 0]),
        ("close", libc::SYS_close, [3, 0, 0, 0]),
        ("munmap", libc::SYS_munmap, [1, 1, 0, 0]),
        ("munlock", libc::SYS_munlock, [1, 1, 0, 0]),
        ("mremap", libc::SYS_mremap, [1, 0, 1, libc::MREMAP_MAYMOVE]),
        ("rt_sigprocmask", libc::SYS_rt_sigprocmask, [libc::SIG_BLOCK, 1, 1, 8]),
        ("rt_sigprocmask", libc::SYS_rt_sigprocmask, [libc::SIG_SETMASK, 1, 1, 8]),
        ("getpid", libc::SYS_getpid, [0; 4]),
        ("getppid", libc::SYS_getppid, [0; 4]),
        ("getcwd", libc::SYS_getcwd, [1, 1, 0, 0]),
        ("prlimit64", libc::SYS_prlimit64, [0, libc::RLIMIT_AS as i32, 0, 1]),
        ("readlinkat", libc::SYS_readlinkat, [libc::AT_FDCWD, 1, 1, 1]),
        ("openat", libc::SYS_openat, [libc::AT_FDCWD, 1, libc::O_CLOEXEC | libc::O_NOCTTY, 0o600]),
        ("pread64", libc::SYS_pread64, [3, 1, 1, 0]),
    ]
    .into_iter()
    .chain(maps.map(|flags| ("mmap", libc::SYS_mmap, [0, 1, writable, flags])))
    .chain(advice.map(|advice| ("madvise", libc::SYS_madvise, [1, 1, advice, 0])))
    .chain(waits.map(|operation| ("futex", libc::SYS_futex, [1, operation, 1, 1])))
}

fn field<'a>(status: &'a str, label: &str) -> &'a str {
    status.lines().find_map(|line| line.strip_prefix(label)).unwrap_or("0").trim()
}

/// Threads with equally many filters are taken to have the same ones.
pub fn check(pid: u32, reads_filters: bool) -> Result<()> {
    let mut counts = BTreeSet::new();
    for thread in fs::read_dir(format!("/proc/{pid}/task"))?.flatten() {
        let status = fs::read(thread.path().join("status")).unwrap_or_default();
        let status = String::from_utf8_lossy(&status);
        // It may have confined itself, and never allocates.
        if field(&status, "Name:").as_bytes() == THREAD_NAME.to_bytes() {
            continue;
        }
        let mode = field(&status, "Seccomp:");
        ensure!(mode != "1", "process {pid} is in strict seccomp mode, which forbids the profiler");
        let is_filtered =
            reads_filters && mode != "0" && !field(&status, "State:").starts_with('Z');
        if is_filtered && counts.insert(field(&status, "Seccomp_filters:").to_owned()) {
            check_thread(pid, thread.file_name().to_string_lossy().parse()?)?;
        }
    }
    Ok(())
}

fn check_thread(pid: u32, thread: pid_t) -> Result<()> {
    let Ok(filters) = read_filters(thread) else {
        bail!(
            "process {pid} runs under a seccomp filter, which could kill it for starting the \
             profiler. Reading the filter takes root outside any container, and no other tracer. If \
             you know that it allows memfd_create and the usual calls for files and memory, as \
             Docker's default and systemd's @system-service do, add --ignore-seccomp"
        )
    };
    let is_allowed = |number, given: [i32; 4]| {
        let arguments = std::array::from_fn(|place| given.get(place).map_or(0, |&it| it as u64));
        let mut verdicts = filters.iter().map(|it| filter_program::verdict(it, number, arguments));
        verdicts.all(|it| it.is_some_and(filter_program::lets_through))
    };
    let forbidden = calls().filter(|&(_, number, given)| !is_allowed(number, given));
    let forbidden = Vec::from_iter(forbidden.map(|(name, ..)| name).collect::<BTreeSet<_>>());
    ensure!(
        forbidden.is_empty(),
        "process {pid} runs under a seccomp filter that forbids what the profiler needs ({}), so \
         it was left alone",
        forbidden.join(", ")
    );
    Ok(())
}

/// The kernel shows filters only to a tracer, so this stops the thread for a moment.
fn read_filters(thread: pid_t) -> io::Result<Vec<Vec<sock_filter>>> {
    let own = fs::read_to_string("/proc/self/status")?;
    let capabilities = u64::from_str_radix(field(&own, "CapEff:"), 16).unwrap_or(0);
    if capabilities >> CAP_SYS_ADMIN & 1 == 0 || field(&own, "Seccomp:") != "0" {
        return Err(io::ErrorKind::PermissionDenied.into());
    }
    let _stopped = Stopped::new(thread)?;
    let mut filters = Vec::new();
    loop {
        let blank = sock_filter { code: 0, jt: 0, jf: 0, k: 0 };
        let mut filter = vec![blank; libc::BPF_MAXINSNS as usize];
        // SAFETY: the kernel writes one filter, and none is longer than the buffer.
        match unsafe {
            trace(PTRACE_SECCOMP_GET_FILTER, thread, filters.len(), filter.as_mut_ptr())
        } {
            Ok(length) => filter.truncate(length),
            Err(error) if error.raw_os_error() == Some(libc::ENOENT) => return Ok(filters),
            Err(error) => return Err(error),
        }
        filters.push(filter);
    }
}

struct Stopped {
    thread: pid_t,
    /// One that arrived meanwhile, and is still to be delivered.
    signal: i32,
}

impl Stopped {
    fn new(thread: pid_t) -> io::Result<Self> {
        let mut status = 0;
        // SAFETY: these requests take no address, and the status is writable.
        unsafe {
            trace(libc::PTRACE_SEIZE, thread, 0, null_mut())?;
            trace(libc::PTRACE_INTERRUPT, thread, 0, null_mut())?;
            libc::waitpid(thread, &mut status, libc::__WALL);
        }
        let is_signal = libc::WIFSTOPPED(status) && status >> 16 == 0;
        Ok(Self { thread, signal: if is_signal { libc::WSTOPSIG(status) } else { 0 } })
    }
}

impl Drop for Stopped {
    fn drop(&mut self) {
        let signal = std::ptr::without_provenance_mut(self.signal as usize);
        // SAFETY: this request takes a number in place of an address.
        let _ = unsafe { trace(libc::PTRACE_DETACH, self.thread, 0, signal) };
    }
}

/// # Safety
/// `data` is what the request needs.
unsafe fn trace(
    request: u32,
    thread: pid_t,
    index: usize,
    data: *mut sock_filter,
) -> io::Result<usize> {
    // SAFETY: passed on to the caller.
    usize::try_from(unsafe { libc::ptrace(request, thread, index, data) })
        .map_err(|_| io::Error::last_os_error())
}
