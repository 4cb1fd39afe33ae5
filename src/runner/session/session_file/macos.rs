//! The shared memory of a session, which the library opens by name.

use std::ffi::{CStr, CString};
use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, FromRawFd, RawFd};

use anyhow::{Context, Result};

use crate::protocol::session::NAME_PREFIX;

/// The runner never has a descriptor this high.
const DESCRIPTOR_LIMIT: RawFd = 4096;

/// Makes an object of zeros that only this user can open, and returns it with the address at which
/// the shim finds it.
pub fn create(bytes: u64) -> Result<(File, String)> {
    // A name can have only 31 bytes.
    let id = format!("{:012x}", fastrand::u64(..1 << 48));
    let name = CString::new(format!("/{NAME_PREFIX}{id}"))?;
    let file = open_new(&name).context("shm_open failed")?;
    // SAFETY: the name is a C string.
    unlink_after_runner(&name).inspect_err(|_| _ = unsafe { libc::shm_unlink(name.as_ptr()) })?;
    file.set_len(bytes)?;
    Ok((file, id))
}

fn open_new(name: &CStr) -> io::Result<File> {
    // SAFETY: the name is a C string, and the call returns a new descriptor that an exec closes.
    unsafe {
        match libc::shm_open(name.as_ptr(), libc::O_CREAT | libc::O_EXCL | libc::O_RDWR, 0o600) {
            -1 => Err(io::Error::last_os_error()),
            descriptor => Ok(File::from_raw_fd(descriptor)),
        }
    }
}

/// macOS sizes such an object only once, so none can shrink.
pub fn is_sealed(_: &File) -> bool {
    true
}

/// The object would last until the Mac restarts, and the runner may end by a signal. So a small
/// process waits for the runner's end of a pipe to close, and then removes the name.
fn unlink_after_runner(name: &CStr) -> io::Result<()> {
    let (reader, writer) = io::pipe()?;
    // SAFETY: the children make only system calls and never return.
    unsafe {
        match libc::fork() {
            -1 => return Err(io::Error::last_os_error()),
            // As a grandchild it is not among the processes that the runner waits for.
            0 if libc::setsid() >= 0 && libc::fork() == 0 => {
                wait_and_unlink(reader.as_raw_fd(), name)
            }
            0 => libc::_exit(0),
            child => libc::waitpid(child, std::ptr::null_mut(), 0),
        };
    }
    std::mem::forget(writer);
    Ok(())
}

/// # Safety
/// Nothing else in this process uses a descriptor again.
unsafe fn wait_and_unlink(pipe: RawFd, name: &CStr) -> ! {
    // SAFETY: passed on to the caller; the byte is writable and the name is a C string.
    unsafe {
        for descriptor in (0..DESCRIPTOR_LIMIT).filter(|&descriptor| descriptor != pipe) {
            libc::close(descriptor);
        }
        let mut byte = 0u8;
        while libc::read(pipe, (&raw mut byte).cast(), 1) < 0 && *libc::__error() == libc::EINTR {}
        libc::shm_unlink(name.as_ptr());
        libc::_exit(0)
    }
}
