//! `tree-stopwatch DESCRIPTOR PROGRAM ARGUMENT...` runs a program and records what it used.
//!
//! The kernel counts the memory that a child had before `exec` towards its peak, so the parent
//! must be smaller than anything it measures. It also adopts the program's orphans and stays until
//! the last has gone, which makes "all that this command started" the same as "its descendants".
//!
//! When nobody is left to read the descriptor, the runner has been killed, and so is the whole tree.
//!
//! It writes one [`Record`] to the descriptor, after a negated `errno` if the program did not start.
#![cfg_attr(not(clippy), no_std, no_main)]

use core::ffi::{CStr, c_char, c_int, c_void};
use core::ptr::NonNull;
use core::sync::atomic::{AtomicI64, Ordering::Relaxed};

/// A variable with this prefix reaches the program without it, so that a preload passes us by.
const DEFERRED: &[u8] = b"MISHIM_DEFERRED_";

const CLOCK_MONOTONIC: c_int = 1;
const F_SETFD: c_int = 2;
const FD_CLOEXEC: c_int = 1;
const PR_SET_CHILD_SUBREAPER: c_int = 36;
const PR_SET_PDEATHSIG: c_int = 1;
const SIGKILL: c_int = 9;
const SIGCHLD: c_int = 17;
const SFD_CLOEXEC: c_int = 0o2000000;
const POLLIN: i16 = 1;
const P_PID: c_int = 1;
/// Where the name starts in a `struct dirent`.
const NAME_OFFSET: usize = 19;
const SIG_SETMASK: c_int = 2;
const PROT_READ_WRITE: c_int = 3;
const MAP_SHARED_ANONYMOUS: c_int = 0x21;
const P_ALL: c_int = 0;
const O_RDONLY: c_int = 0;
const WNOHANG: c_int = 1;
const WEXITED: c_int = 4;
const WNOWAIT: c_int = 0x0100_0000;

/// Read by `job.rs`.
#[repr(C)]
struct Record {
    nanoseconds: i64,
    status: c_int,
    left_children: c_int,
    usage: [i64; 18],
    /// The program's last /proc/PID/stat, and then zeros.
    stat: [u8; 1024],
}

/// A `siginfo_t` about a child.
#[repr(C)]
#[derive(Default)]
struct ChildEvent {
    header: [c_int; 4],
    pid: c_int,
    rest: [c_int; 27],
}

/// A `struct pollfd`.
#[repr(C)]
struct Poll {
    descriptor: c_int,
    wanted: i16,
    happened: i16,
}

/// What the stopwatch sleeps on.
struct Events {
    channel: c_int,
    /// A `signalfd` for SIGCHLD.
    children: c_int,
}

unsafe extern "C" {
    safe fn kill(pid: c_int, signal: c_int) -> c_int;
    safe fn setpgid(pid: c_int, group: c_int) -> c_int;
    safe fn signalfd(descriptor: c_int, signals: &[u64; 16], flags: c_int) -> c_int;
    fn closedir(folder: *mut c_void) -> c_int;
    fn opendir(path: *const c_char) -> *mut c_void;
    fn readdir(folder: *mut c_void) -> *const c_char;
    fn poll(watched: *mut Poll, count: usize, milliseconds: c_int) -> c_int;
    safe fn _exit(status: c_int) -> !;
    safe fn close(descriptor: c_int) -> c_int;
    safe fn clock_gettime(clock: c_int, time: &mut [i64; 2]) -> c_int;
    safe fn sigprocmask(how: c_int, new: &[u64; 16], old: Option<&mut [u64; 16]>) -> c_int;
    safe fn waitid(kind: c_int, id: c_int, event: &mut ChildEvent, options: c_int) -> c_int;
    safe fn wait4(pid: c_int, status: &mut c_int, options: c_int, usage: &mut [i64; 18]) -> c_int;
    fn __errno_location() -> *mut c_int;
    fn atoi(text: *const c_char) -> c_int;
    fn execvp(program: *const c_char, arguments: *const *const c_char) -> c_int;
    fn fcntl(descriptor: c_int, command: c_int, ...) -> c_int;
    fn fork() -> c_int;
    fn mmap(
        at: usize,
        length: usize,
        access: c_int,
        flags: c_int,
        file: c_int,
        offset: i64,
    ) -> *const AtomicI64;
    fn open(path: *const c_char, flags: c_int, ...) -> c_int;
    fn prctl(option: c_int, ...) -> c_int;
    fn read(descriptor: c_int, buffer: *mut c_void, length: usize) -> isize;
    fn snprintf(buffer: *mut c_char, length: usize, format: *const c_char, ...) -> c_int;
    fn write(descriptor: c_int, buffer: *const c_void, length: usize) -> isize;
}

#[cfg_attr(not(clippy), unsafe(no_mangle))]
unsafe extern "C" fn main(
    count: c_int,
    arguments: *const *const c_char,
    variables: *mut *const c_char,
) -> c_int {
    if count < 3 {
        return 2;
    }
    // Ctrl-C is for the runner and the program. We must outlive it to keep the tree together.
    let mut inherited_mask = [0; 16];
    sigprocmask(SIG_SETMASK, &[u64::MAX; 16], Some(&mut inherited_mask));
    // SAFETY: both arrays come from the kernel and end in null, and there is only this thread.
    // `started` is used only if its mapping succeeded.
    unsafe {
        let channel = atoi(*arguments.add(1));
        fcntl(channel, F_SETFD, FD_CLOEXEC);
        prctl(PR_SET_CHILD_SUBREAPER, 1usize, 0usize, 0usize, 0usize);
        release_deferred(variables);
        // The child notes the start, so that the time of the fork is left out.
        let started = mmap(0, size_of::<AtomicI64>(), PROT_READ_WRITE, MAP_SHARED_ANONYMOUS, -1, 0);
        let events = Events::new(channel);
        let child = if started.addr() == usize::MAX || events.children < 0 { -1 } else { fork() };
        if child > 0 {
            // Out of the runner's group, we outlive a SIGKILL to all of it, and can end its daemons.
            setpgid(0, 0);
            send(channel, &watch(child, &*started, &events));
            while let Some(orphan) = events.next_ended() {
                reap(orphan);
            }
            return 0;
        }
        if child == 0 {
            prctl(PR_SET_PDEATHSIG, SIGKILL as usize, 0usize, 0usize, 0usize);
            sigprocmask(SIG_SETMASK, &inherited_mask, None);
            // Twice, so that the first one takes the page faults.
            (0..2).for_each(|_| (*started).store(now(), Relaxed));
            execvp(*arguments.add(2), arguments.add(2));
        }
        send(channel, &-i64::from(*__errno_location()));
    }
    _exit(127)
}

/// # Safety
/// `variables` is a writable array of C strings that ends in null.
unsafe fn release_deferred(mut variables: *mut *const c_char) {
    // SAFETY: the caller's promise; the prefix lies inside the string that starts with it.
    unsafe {
        while !(*variables).is_null() {
            if CStr::from_ptr(*variables).to_bytes().starts_with(DEFERRED) {
                *variables = (*variables).add(DEFERRED.len());
            }
            variables = variables.add(1);
        }
    }
}

impl Events {
    fn new(channel: c_int) -> Self {
        let mut signals = [0; 16];
        signals[0] = 1 << (SIGCHLD - 1);
        Self { channel, children: signalfd(-1, &signals, SFD_CLOEXEC) }
    }

    /// Waits for a child to end, and leaves it unreaped. None if there are no children.
    fn next_ended(&self) -> Option<c_int> {
        loop {
            let mut event = ChildEvent::default();
            if waitid(P_ALL, 0, &mut event, WEXITED | WNOHANG | WNOWAIT) != 0 {
                return None;
            } else if event.pid != 0 {
                return Some(event.pid);
            }
            self.sleep();
        }
    }

    fn sleep(&self) {
        let watch = |descriptor, wanted| Poll { descriptor, wanted, happened: 0 };
        // A pipe with no reader gives an error, which need not be asked for.
        let mut watched = [watch(self.channel, 0), watch(self.children, POLLIN)];
        let mut signal = [0u8; 128];
        // SAFETY: each buffer is passed with its length.
        unsafe {
            poll(watched.as_mut_ptr(), watched.len(), -1);
            if watched[0].happened != 0 {
                kill_tree();
            } else if watched[1].happened != 0 {
                read(self.children, signal.as_mut_ptr().cast(), signal.len());
            }
        }
    }
}

/// The children of each process that we kill become ours, so this reaches every generation.
fn kill_tree() -> ! {
    while let Some(killed) = kill_children() {
        reap(killed);
        while wait4(-1, &mut 0, WNOHANG, &mut [0; 18]) > 0 {}
    }
    _exit(128 + SIGKILL)
}

/// Returns one of those that it killed.
fn kill_children() -> Option<c_int> {
    let is_child =
        |pid| waitid(P_PID, pid, &mut ChildEvent::default(), WEXITED | WNOHANG | WNOWAIT) == 0;
    let mut killed = None;
    // SAFETY: the folder is used only while open, and an entry, whose name is a C string, only
    // until the next is read.
    unsafe {
        let folder = NonNull::new(opendir(c"/proc".as_ptr()))?.as_ptr();
        while let Some(entry) = NonNull::new(readdir(folder).cast_mut()) {
            let pid = atoi(entry.as_ptr().add(NAME_OFFSET));
            if pid > 0 && is_child(pid) && kill(pid, SIGKILL) == 0 {
                killed = Some(pid);
            }
        }
        closedir(folder);
    }
    killed
}

fn reap(child: c_int) {
    wait4(child, &mut 0, 0, &mut [0; 18]);
}

fn watch(child: c_int, started: &AtomicI64, events: &Events) -> Record {
    while let Some(orphan) = events.next_ended().filter(|&ended| ended != child) {
        reap(orphan);
    }
    let nanoseconds = now() - started.load(Relaxed);
    let mut record =
        Record { nanoseconds, status: 0, left_children: 0, usage: [0; 18], stat: stat_of(child) };
    wait4(child, &mut record.status, 0, &mut record.usage);
    record.left_children =
        (waitid(P_ALL, 0, &mut ChildEvent::default(), WEXITED | WNOHANG | WNOWAIT) == 0).into();
    record
}

fn stat_of(pid: c_int) -> [u8; 1024] {
    let (mut path, mut stat) = ([0; 32], [0u8; 1024]);
    // SAFETY: each buffer is passed with its length, and the format takes one int.
    unsafe {
        snprintf(path.as_mut_ptr(), path.len(), c"/proc/%d/stat".as_ptr(), pid);
        let file = open(path.as_ptr(), O_RDONLY);
        read(file, stat.as_mut_ptr().cast(), stat.len());
        close(file);
    }
    stat
}

fn now() -> i64 {
    let mut time = [0; 2];
    clock_gettime(CLOCK_MONOTONIC, &mut time);
    time[0] * 1_000_000_000 + time[1]
}

fn send<T>(channel: c_int, value: &T) {
    // SAFETY: the kernel reads exactly the bytes of `value`.
    unsafe { write(channel, (&raw const *value).cast(), size_of::<T>()) };
}

#[cfg(not(clippy))]
#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    _exit(125)
}
