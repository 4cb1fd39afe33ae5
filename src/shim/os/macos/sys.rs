//! The few system calls that the shared modules make. None of these allocates.

use core::cell::Cell;
use core::ffi::{CStr, c_int, c_void};
use core::mem::MaybeUninit;
use core::ptr::null_mut;

use crate::protocol::residency::Residency;

/// The error is an `errno` value.
pub type Result<T> = core::result::Result<T, c_int>;

unsafe extern "C" {
    safe fn issetugid() -> c_int;
    safe fn _tlv_atexit(handler: extern "C" fn(*mut c_void), argument: *mut c_void);
}

/// The program's own `errno`.
pub fn errno() -> &'static Cell<c_int> {
    // SAFETY: the location is valid for the thread's life, and a `Cell` cannot leave the thread.
    unsafe { &*libc::__error().cast() }
}

fn checked(result: c_int) -> Result<c_int> {
    if result < 0 { Err(errno().get()) } else { Ok(result) }
}

pub fn is_privileged() -> bool {
    issetugid() != 0
}

pub fn process_id() -> u32 {
    // SAFETY: getpid has no preconditions.
    unsafe { libc::getpid() as u32 }
}

pub fn parent_process_id() -> u32 {
    // SAFETY: getppid has no preconditions.
    unsafe { libc::getppid() as u32 }
}

/// The name by which the program was started. Call this only at load.
pub fn executed_path() -> &'static [u8] {
    // SAFETY: it is null or a part of the program's first argument.
    unsafe { libc::getprogname().as_ref().map_or(b"", |name| CStr::from_ptr(name).to_bytes()) }
}

/// The running program, with every link followed.
pub fn resolved_path(buffer: &mut [u8]) -> &[u8] {
    let (place, room) = (buffer.as_mut_ptr().cast(), buffer.len() as u32);
    // SAFETY: the kernel writes within the buffer.
    let length = unsafe { libc::proc_pidpath(process_id() as c_int, place, room) };
    buffer.get(..length as usize).unwrap_or_default()
}

/// The process's peak resident bytes. What is resident now matters only for huge pages.
pub fn own_memory() -> (u64, Residency) {
    let mut usage = MaybeUninit::<libc::rusage>::zeroed();
    // SAFETY: the result is writable, and zeros are a valid `rusage`.
    let usage = unsafe {
        libc::getrusage(libc::RUSAGE_SELF, usage.as_mut_ptr());
        usage.assume_init()
    };
    (usage.ru_maxrss as u64, Residency::default())
}

/// Has `handler` run when the calling thread exits the process, before any `atexit` handler.
pub fn before_exit_handlers(handler: extern "C" fn(*mut c_void)) {
    _tlv_atexit(handler, null_mut());
}

pub fn write_all(descriptor: c_int, mut bytes: &[u8]) {
    while !bytes.is_empty() {
        // SAFETY: the kernel only reads the slice.
        match unsafe { libc::write(descriptor, bytes.as_ptr().cast(), bytes.len()) } {
            written @ 1.. => bytes = bytes.get(written as usize..).unwrap_or_default(),
            -1 if errno().get() == libc::EINTR => {}
            _ => return,
        }
    }
}

pub fn status(descriptor: c_int) -> Result<libc::stat> {
    let mut status = MaybeUninit::zeroed();
    // SAFETY: the result is writable, and zeros are a valid `stat`.
    unsafe { checked(libc::fstat(descriptor, status.as_mut_ptr())).map(|_| status.assume_init()) }
}

/// A number that tells an open file from others.
pub fn identity(descriptor: c_int) -> Option<u64> {
    status(descriptor).ok().map(|status| (status.st_dev as u64).rotate_left(40) ^ status.st_ino)
}

/// A copy of a descriptor, clear of the numbers that shells use, which an exec closes.
pub fn duplicate(descriptor: c_int) -> Result<c_int> {
    // SAFETY: this only makes a new descriptor.
    checked(unsafe { libc::fcntl(descriptor, libc::F_DUPFD_CLOEXEC, 10) })
}

fn map(length: usize, flags: c_int, descriptor: c_int, offset: usize) -> Result<usize> {
    let protection = libc::PROT_READ | libc::PROT_WRITE;
    // SAFETY: without MAP_FIXED no existing mapping changes.
    match unsafe { libc::mmap(null_mut(), length, protection, flags, descriptor, offset as i64) } {
        libc::MAP_FAILED => Err(errno().get()),
        address => Ok(address as usize),
    }
}

pub fn map_zeros(length: usize) -> Result<usize> {
    map(length, libc::MAP_PRIVATE | libc::MAP_ANON, -1, 0)
}

/// # Safety
/// Nothing uses the range any more.
pub unsafe fn unmap(address: usize, length: usize) -> Result<()> {
    // SAFETY: the caller owns the range.
    checked(unsafe { libc::munmap(address as *mut c_void, length) }).map(drop)
}

/// A POSIX shared memory object, which is closed when dropped.
pub struct File(c_int);

impl File {
    pub fn open(name: &CStr) -> Result<Self> {
        // SAFETY: the name is a C string.
        checked(unsafe { libc::shm_open(name.as_ptr(), libc::O_RDWR) }).map(Self)
    }

    pub fn length(&self) -> Result<usize> {
        status(self.0).map(|status| status.st_size as usize)
    }

    /// Such an object cannot be read, only mapped, and a mapping past its end is refused.
    pub fn read_at<'a>(&self, offset: usize, buffer: &'a mut [u8]) -> Result<&'a [u8]> {
        let length = offset + buffer.len();
        let start = self.map_shared(0, length)?;
        // SAFETY: the copy lies inside the new mapping, which nobody else has seen.
        unsafe {
            core::ptr::copy((start + offset) as *const u8, buffer.as_mut_ptr(), buffer.len());
            unmap(start, length)?;
        }
        Ok(buffer)
    }

    pub fn map_shared(&self, offset: usize, length: usize) -> Result<usize> {
        map(length, libc::MAP_SHARED, self.0, offset)
    }
}

impl Drop for File {
    fn drop(&mut self) {
        // SAFETY: we own the descriptor.
        unsafe { libc::close(self.0) };
    }
}
