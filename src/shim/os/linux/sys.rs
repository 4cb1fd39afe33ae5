//! System calls, made directly: they leave `errno` alone and never reach a program's own wrappers.

use core::arch::asm;
use core::ffi::{CStr, c_int, c_long};
use core::ops::Range;
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::SeqCst;

use crate::protocol::filter;
use crate::protocol::residency::{Residency, kib_field};

/// The error is an `errno` value.
pub type Result<T> = core::result::Result<T, c_int>;

pub const READ_WRITE: c_int = libc::PROT_READ | libc::PROT_WRITE;
pub const ANONYMOUS: c_int = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;

/// The optional calls that a seccomp filter forbids, as [`filter::bit_of`] numbers them.
static FORBIDDEN: AtomicU64 = AtomicU64::new(0);

pub fn forbid(calls: u64) {
    FORBIDDEN.fetch_or(calls, SeqCst);
}

#[inline(always)]
pub fn allows(number: c_long, arguments: &[usize]) -> bool {
    #[cold]
    #[inline(never)]
    fn is_among(forbidden: u64, number: c_long, arguments: &[usize]) -> bool {
        forbidden & filter::bit_of(number, arguments) != 0
    }
    let forbidden = FORBIDDEN.load(SeqCst);
    forbidden == 0 || !is_among(forbidden, number, arguments)
}

/// # Safety
/// The call must be sound with these arguments. Those left out are zero.
#[inline]
pub unsafe fn call<const N: usize>(number: c_long, given: [usize; N]) -> Result<usize> {
    allows(number, &given).then_some(()).ok_or(libc::EPERM)?;
    let [a, b, c, d, e, f] = core::array::from_fn(|index| given.get(index).copied().unwrap_or(0));
    let result: usize;
    // SAFETY: this is the kernel's calling convention, and the caller vouches for the call.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        asm!("syscall", inlateout("rax") number as usize => result, in("rdi") a, in("rsi") b,
            in("rdx") c, in("r10") d, in("r8") e, in("r9") f, lateout("rcx") _, lateout("r11") _,
            options(nostack));
        #[cfg(target_arch = "aarch64")]
        asm!("svc 0", in("x8") number, inlateout("x0") a => result, in("x1") b, in("x2") c,
            in("x3") d, in("x4") e, in("x5") f, options(nostack));
    }
    match result as isize {
        error @ -4095..0 => Err(-error as c_int),
        _ => Ok(result),
    }
}

/// Maps new memory, at `hint` if that is free. `flags` cannot force the address.
pub fn map(hint: usize, length: usize, protection: c_int, flags: c_int) -> Result<usize> {
    let flags = flags & !libc::MAP_FIXED;
    // SAFETY: without MAP_FIXED no existing mapping changes.
    unsafe { call(libc::SYS_mmap, [hint, length, protection as usize, flags as usize, usize::MAX]) }
}

/// Maps new memory exactly at `address`, or fails with `EEXIST`.
///
/// This avoids `MAP_FIXED_NOREPLACE`, which old kernels ignore and seccomp filters do not expect.
pub fn map_at(address: usize, length: usize, protection: c_int, flags: c_int) -> Result<()> {
    let granted = map(address, length, protection, flags)?;
    if granted == address {
        return Ok(());
    }
    // SAFETY: nobody has seen the mapping.
    unsafe { unmap(granted, length) }.and(Err(libc::EEXIST))
}

/// # Safety
/// Nothing uses the range any more.
pub unsafe fn unmap(address: usize, length: usize) -> Result<()> {
    // SAFETY: the caller owns the range.
    unsafe { call(libc::SYS_munmap, [address, length]) }.map(drop)
}

/// # Safety
/// Nothing needs an access to the range that `protection` forbids.
pub unsafe fn protect(address: usize, length: usize, protection: c_int) -> Result<()> {
    // SAFETY: the caller vouches for the range.
    unsafe { call(libc::SYS_mprotect, [address, length, protection as usize]) }.map(drop)
}

/// # Safety
/// Nothing needs the range's contents, which become zeros.
pub unsafe fn discard(address: usize, length: usize) -> Result<()> {
    // SAFETY: the caller gives up the contents.
    unsafe { call(libc::SYS_madvise, [address, length, libc::MADV_DONTNEED as usize]) }.map(drop)
}

/// The same for several ranges. Returns their length, or less if it stopped short. Linux 6.15 has it.
///
/// # Safety
/// As for [`discard`].
pub unsafe fn discard_ranges(ranges: &[libc::iovec]) -> Result<usize> {
    const PIDFD_SELF: isize = -10_000;
    let (list, advice) = (ranges.as_ptr() as usize, libc::MADV_DONTNEED as usize);
    // SAFETY: the kernel only reads the list, and the caller gives up the contents.
    unsafe { call(libc::SYS_process_madvise, [PIDFD_SELF as usize, list, ranges.len(), advice]) }
}

/// Advice that changes how memory is backed, never what it holds.
#[derive(Clone, Copy)]
pub enum Advice {
    DoFork = 11,
    Huge = 14,
    NotHuge = 15,
    DontDump = 16,
    DoDump = 17,
    KeepOnFork = 19,
    /// On part of a huge page, this splits it at once.
    Cold = 20,
    PopulateRead = 22,
    Populate = 23,
    Collapse = 25,
    RemoveGuards = 103,
}

/// Whether the kernel has all of `range` in one mapping, with the same protection and flags.
pub fn is_one_mapping(range: Range<usize>) -> bool {
    let length = range.end - range.start;
    // SAFETY: without a flag nothing moves, and a page that this adds is new to the process.
    unsafe {
        match call(libc::SYS_mremap, [range.start, length, length + page_size(), 0]) {
            Ok(_) => unmap(range.end, page_size()).is_ok(),
            Err(error) => error == libc::ENOMEM,
        }
    }
}

pub fn advise(range: Range<usize>, advice: Advice) -> Result<()> {
    // SAFETY: none of this advice changes contents or protection.
    unsafe { call(libc::SYS_madvise, [range.start, range.len(), advice as usize]) }.map(drop)
}

/// Has the kernel read a word, which gives an error where we would get a signal.
pub fn copy_word(address: usize) -> Result<usize> {
    let mut word = 0usize;
    let [to, from] = [&raw mut word as usize, address].map(|start| [start, size_of::<usize>()]);
    let arguments = [process_id() as usize, to.as_ptr() as usize, 1, from.as_ptr() as usize, 1];
    // SAFETY: the kernel writes only `word`.
    let length = unsafe { call(libc::SYS_process_vm_readv, arguments) }?;
    (length == size_of::<usize>()).then_some(word).ok_or(libc::EFAULT)
}

/// Sets the lowest bit of a byte for each resident kernel page from `start`.
pub fn resident_pages(start: usize, pages: &mut [u8]) -> Result<()> {
    let arguments = [start, pages.len() * page_size(), pages.as_mut_ptr() as usize];
    // SAFETY: the kernel writes a byte for each page.
    unsafe { call(libc::SYS_mincore, arguments) }.map(drop)
}

/// The most that the process has had resident, and the bytes of all its page faults so far.
pub fn peak_and_faulted_bytes() -> (usize, usize) {
    // SAFETY: zeros are a valid `rusage`, whose layout is the kernel's.
    unsafe {
        let mut usage: libc::rusage = core::mem::zeroed();
        let _ = call(libc::SYS_getrusage, [libc::RUSAGE_SELF as usize, &raw mut usage as usize]);
        ((usage.ru_maxrss as usize) << 10, usage.ru_minflt as usize * page_size())
    }
}

pub fn allowed_cpus() -> u32 {
    let mut mask = [0u64; 16];
    // SAFETY: the kernel writes within the mask. It fails only with more CPUs than that holds.
    let known = unsafe {
        call(libc::SYS_sched_getaffinity, [0, size_of_val(&mask), mask.as_mut_ptr() as usize])
    };
    known.map_or(u32::MAX, |_| mask.iter().map(|word| word.count_ones()).sum())
}

pub fn auxiliary(kind: libc::c_ulong) -> usize {
    // SAFETY: getauxval has no preconditions. It sets errno only for an entry that is missing.
    unsafe { libc::getauxval(kind) as usize }
}

pub fn is_privileged() -> bool {
    auxiliary(libc::AT_SECURE) != 0
}

/// The file that was executed, which for a script is the script. Call this only at load.
pub fn executed_path() -> &'static [u8] {
    match auxiliary(libc::AT_EXECFN) {
        0 => b"",
        // SAFETY: the kernel put this string beside the variables.
        path => unsafe { CStr::from_ptr(path as *const _) }.to_bytes(),
    }
}

/// The running program, with every link followed.
pub fn resolved_path(buffer: &mut [u8]) -> &[u8] {
    read_link(c"/proc/self/exe", buffer).unwrap_or_default()
}

/// The process's peak resident bytes, and what is resident now. Zeros stand for "unknown".
pub fn own_memory() -> (u64, Residency) {
    let mut buffer = [0; 2048];
    let status = read_file(c"/proc/self/status", &mut buffer).unwrap_or_default();
    let peak = kib_field(status, b"VmHWM:").unwrap_or(0);
    let rollup = read_file(c"/proc/self/smaps_rollup", &mut buffer).unwrap_or_default();
    (peak, Residency::from_rollup(rollup).unwrap_or_default())
}

#[inline(always)]
pub fn page_size() -> usize {
    if cfg!(target_arch = "x86_64") { 4096 } else { auxiliary(libc::AT_PAGESZ).max(4096) }
}

pub fn process_id() -> u32 {
    // SAFETY: getpid takes no arguments.
    unsafe { call(libc::SYS_getpid, []) }.unwrap_or(0) as u32
}

pub fn parent_process_id() -> u32 {
    // SAFETY: getppid takes no arguments.
    unsafe { call(libc::SYS_getppid, []) }.unwrap_or(0) as u32
}

/// The soft limit on a resource; `u64::MAX` if there is none.
pub fn limit(resource: libc::__rlimit_resource_t) -> u64 {
    let mut limits = [u64::MAX; 2];
    // SAFETY: the kernel writes two 64-bit numbers.
    let _ = unsafe {
        call(libc::SYS_prlimit64, [0, resource as usize, 0, limits.as_mut_ptr() as usize])
    };
    limits[0]
}

/// Replaces the calling thread's signal mask, or adds to it, and returns the old one.
pub fn change_signal_mask(how: c_int, mask: u64) -> u64 {
    let mut previous = 0u64;
    let arguments = [how as usize, &raw const mask as usize, &raw mut previous as usize, 8];
    // SAFETY: both sets are eight bytes, as the kernel's are.
    let _ = unsafe { call(libc::SYS_rt_sigprocmask, arguments) };
    previous
}

/// Writes a message of ours. If its reader has gone, the program does not get SIGPIPE for that.
pub fn write_all(descriptor: c_int, bytes: &[u8]) {
    let pipe = 1u64 << (libc::SIGPIPE - 1);
    let mask = change_signal_mask(libc::SIG_BLOCK, pipe);
    if write_until_done(descriptor, bytes) == Err(libc::EPIPE) {
        let at_once = libc::timespec { tv_sec: 0, tv_nsec: 0 };
        // SAFETY: the kernel only reads the set and the timeout.
        let _ = unsafe {
            call(
                libc::SYS_rt_sigtimedwait,
                [&raw const pipe as usize, 0, &raw const at_once as usize, 8],
            )
        };
    }
    change_signal_mask(libc::SIG_SETMASK, mask);
}

fn write_until_done(descriptor: c_int, mut bytes: &[u8]) -> Result<()> {
    while !bytes.is_empty() {
        // SAFETY: the kernel only reads the slice.
        match unsafe {
            call(libc::SYS_write, [descriptor as usize, bytes.as_ptr() as usize, bytes.len()])
        } {
            Ok(written @ 1..) => bytes = bytes.get(written..).unwrap_or_default(),
            Err(libc::EINTR) => {}
            result => return result.map(drop),
        }
    }
    Ok(())
}

pub fn status(descriptor: c_int) -> Result<libc::stat> {
    // SAFETY: zeros are a valid `stat`, whose layout is the kernel's on both architectures.
    unsafe {
        let mut status: libc::stat = core::mem::zeroed();
        call(libc::SYS_fstat, [descriptor as usize, &raw mut status as usize])?;
        Ok(status)
    }
}

/// A number that tells an open file from others.
pub fn identity(descriptor: c_int) -> Option<u64> {
    status(descriptor).ok().map(|status| status.st_dev.rotate_left(40) ^ status.st_ino)
}

/// A copy of a descriptor, clear of the numbers that shells use, which an exec closes.
pub fn duplicate(descriptor: c_int) -> Result<c_int> {
    let arguments = [descriptor as usize, libc::F_DUPFD_CLOEXEC as usize, 10];
    // SAFETY: this only makes a new descriptor.
    unsafe { call(libc::SYS_fcntl, arguments) }.map(|copy| copy as c_int)
}

pub fn read_link<'a>(path: &CStr, buffer: &'a mut [u8]) -> Result<&'a [u8]> {
    let arguments = [
        libc::AT_FDCWD as usize,
        path.as_ptr() as usize,
        buffer.as_mut_ptr() as usize,
        buffer.len(),
    ];
    // SAFETY: the kernel writes within the buffer.
    let length = unsafe { call(libc::SYS_readlinkat, arguments) }?;
    buffer.get(..length).ok_or(libc::EIO)
}

/// Writes the working folder's path and returns its length.
pub fn working_folder(into: &mut [u8]) -> Option<usize> {
    // SAFETY: the kernel writes at most the buffer's length.
    unsafe { call(libc::SYS_getcwd, [into.as_mut_ptr() as usize, into.len()]) }.ok()?.checked_sub(1)
}

/// As much of a small file as fits in `buffer`.
pub fn read_file<'a>(path: &CStr, buffer: &'a mut [u8]) -> Result<&'a [u8]> {
    File::open(path, libc::O_RDONLY)?.read_at(0, buffer)
}

/// A descriptor that is closed when dropped.
pub struct File(c_int);

impl File {
    pub fn open(path: &CStr, flags: c_int) -> Result<Self> {
        let flags = (flags | libc::O_CLOEXEC | libc::O_NOCTTY) as usize;
        // SAFETY: the path is a C string, and the call returns a new descriptor.
        unsafe {
            Self::from_call(
                libc::SYS_openat,
                [libc::AT_FDCWD as usize, path.as_ptr() as usize, flags, 0o600],
            )
        }
    }

    /// # Safety
    /// The call is sound and returns a new descriptor.
    pub unsafe fn from_call<const N: usize>(number: c_long, arguments: [usize; N]) -> Result<Self> {
        // SAFETY: passed on to the caller.
        unsafe { call(number, arguments).map(|descriptor| Self::adopt(descriptor as c_int)) }
    }

    /// # Safety
    /// Nothing else owns the descriptor.
    pub unsafe fn adopt(descriptor: c_int) -> Self {
        Self(descriptor)
    }

    pub fn descriptor(&self) -> c_int {
        self.0
    }

    pub fn read_at<'a>(&self, offset: usize, buffer: &'a mut [u8]) -> Result<&'a [u8]> {
        let arguments = [self.0 as usize, buffer.as_mut_ptr() as usize, buffer.len(), offset];
        // SAFETY: the kernel writes within the buffer.
        let length = unsafe { call(libc::SYS_pread64, arguments) }?;
        buffer.get(..length).ok_or(libc::EIO)
    }

    pub fn map_shared(&self, offset: usize, length: usize) -> Result<usize> {
        let arguments =
            [0, length, READ_WRITE as usize, libc::MAP_SHARED as usize, self.0 as usize, offset];
        // SAFETY: without MAP_FIXED no existing mapping changes.
        let start = unsafe { call(libc::SYS_mmap, arguments) }?;
        // These are the shim's own tables, which would only swell a core file.
        let _ = advise(start..start + length, Advice::DontDump);
        Ok(start)
    }
}

impl Drop for File {
    fn drop(&mut self) {
        // SAFETY: we own the descriptor.
        let _ = unsafe { call(libc::SYS_close, [self.0 as usize]) };
    }
}

/// The program's own `errno`.
pub fn errno() -> &'static core::cell::Cell<c_int> {
    // SAFETY: the location is valid for the thread's life, and a `Cell` cannot leave the thread.
    unsafe { &*libc::__errno_location().cast() }
}
