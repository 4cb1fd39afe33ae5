//! What mimalloc calls in place of libc. The build script renames each with a `-D` flag.
//!
//! So the shim decides where its pages lie and which system calls are made, and mimalloc never
//! reaches a program's own wrappers or its `errno`.

use core::ffi::{c_int, c_long, c_void};

use crate::shim::loader::glibc;
use crate::shim::memory::{slices, transparent};
use crate::shim::mimalloc::fork::ForkHandler;
use crate::shim::mimalloc::starting_memory;
use crate::shim::os::mutex::Mutex;
use crate::shim::os::{futex, sandbox, sys, thread};

// Rust exports every unmangled name, and these are for mimalloc alone.
core::arch::global_asm!(
    ".hidden mishim_mmap, mishim_munmap, mishim_mprotect, mishim_madvise, mishim_syscall",
    ".hidden mishim_take_slice, mishim_give_slice",
    ".hidden mishim_sleep, mishim_identity, mishim_sysconf",
    ".hidden mishim_pthread_mutex_lock, mishim_pthread_mutex_unlock",
    ".hidden mishim_pthread_mutex_trylock, mishim_pthread_mutex_destroy",
    ".hidden mishim_prctl, mishim_clock_gettime, mishim_errno_location, mishim_environ",
    ".hidden mishim_pthread_atfork, mishim_pthread_key_create, mishim_pthread_setspecific",
);

fn as_in_c(result: sys::Result<usize>) -> isize {
    result.map_or_else(
        |error| {
            thread::state().mimalloc_errno.set(error);
            -1
        },
        |value| value as isize,
    )
}

#[unsafe(no_mangle)]
extern "C" fn mishim_errno_location() -> *mut c_int {
    thread::state().mimalloc_errno.as_ptr()
}

#[unsafe(no_mangle)]
unsafe extern "C" fn mishim_take_slice(is_zero: &mut bool) -> usize {
    // SAFETY: only the adapter calls this.
    let (start, zero) = unsafe { slices::take() }.unwrap_or_default();
    *is_zero = zero;
    start
}

#[unsafe(no_mangle)]
unsafe extern "C" fn mishim_give_slice(start: *mut u8) {
    // SAFETY: mimalloc has finished with it.
    unsafe { slices::give(start) }
}

/// mimalloc maps only its own tables, which are small and always writable.
#[unsafe(no_mangle)]
extern "C" fn mishim_mmap(_hint: usize, length: usize) -> isize {
    let map = || {
        sys::map(0, length, sys::READ_WRITE, sys::ANONYMOUS | libc::MAP_NORESERVE)
            .inspect(|&start| _ = transparent::make_small(start..start + length))
    };
    as_in_c(starting_memory::take(length).map_or_else(map, Ok))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn mishim_munmap(address: usize, length: usize) -> c_int {
    // SAFETY: mimalloc unmaps only what it mapped and has finished with.
    as_in_c(unsafe { sys::unmap(address, length) }.map(|()| 0)) as c_int
}

#[unsafe(no_mangle)]
extern "C" fn mishim_mprotect() -> c_int {
    0
}

#[unsafe(no_mangle)]
extern "C" fn mishim_madvise() -> c_int {
    as_in_c(Err(libc::EINVAL)) as c_int
}

/// mimalloc reads files about the machine this way, and has a default for each.
///
/// On Linux, both architectures pass variadic integers exactly like these named ones.
#[unsafe(no_mangle)]
unsafe extern "C" fn mishim_syscall(
    number: c_long,
    a: usize,
    b: usize,
    c: usize,
    d: usize,
    e: usize,
    f: usize,
) -> c_long {
    // SAFETY: mimalloc would have made the same call through libc.
    let result = sandbox::unless_filtered(|| unsafe { sys::call(number, [a, b, c, d, e, f]) });
    as_in_c(result.unwrap_or(Err(libc::ENOSYS))) as c_long
}

// Where the kernel lacks `open` and `access`, as on aarch64, mimalloc uses libc's functions.
#[cfg(not(target_arch = "x86_64"))]
mod files {
    use super::*;

    core::arch::global_asm!(".hidden mishim_open, mishim_access, mishim_read, mishim_close");

    macro_rules! forward {
        ($($name:ident($($argument:ident),*) = $number:ident($($passed:expr),*);)*) => {$(
            #[unsafe(no_mangle)]
            unsafe extern "C" fn $name($($argument: usize),*) -> c_long {
                // SAFETY: mimalloc would have made the same call through libc.
                let result = sandbox::unless_filtered(|| unsafe { sys::call(libc::$number, [$($passed),*]) });
                as_in_c(result.unwrap_or(Err(libc::ENOSYS))) as c_long
            }
        )*};
    }

    forward! {
        mishim_open(path, flags) = SYS_openat(libc::AT_FDCWD as usize, path, flags);
        mishim_access(path, mode) = SYS_faccessat(libc::AT_FDCWD as usize, path, mode);
        mishim_read(file, buffer, length) = SYS_read(file, buffer, length);
        mishim_close(file) = SYS_close(file);
    }
}

/// mimalloc would name its mappings and switch huge pages off for the process.
#[unsafe(no_mangle)]
extern "C" fn mishim_prctl() -> c_int {
    as_in_c(Err(libc::EINVAL)) as c_int
}

#[unsafe(no_mangle)]
extern "C" fn mishim_clock_gettime(
    _clock: c_int,
    now: &mut core::mem::MaybeUninit<libc::timespec>,
) -> c_int {
    now.write(glibc::coarse_time());
    0
}

/// mimalloc yields with `sleep(0)`, which in glibc is a cancellation point.
#[unsafe(no_mangle)]
extern "C" fn mishim_sleep() -> u32 {
    futex::pause();
    0
}

/// mimalloc asks only for the page size.
#[unsafe(no_mangle)]
extern "C" fn mishim_sysconf() -> c_long {
    sys::page_size() as c_long
}

// mimalloc's mutexes start as zeros, and the shim uses the first word. glibc's functions would not
// do: a lock profiler wraps them and may allocate, and before version 2.34 they need libpthread.
#[unsafe(no_mangle)]
extern "C" fn mishim_pthread_mutex_lock(mutex: &Mutex) -> c_int {
    mutex.lock();
    0
}

#[unsafe(no_mangle)]
extern "C" fn mishim_pthread_mutex_trylock(mutex: &Mutex) -> c_int {
    if mutex.try_lock() { 0 } else { libc::EBUSY }
}

#[unsafe(no_mangle)]
extern "C" fn mishim_pthread_mutex_unlock(mutex: &Mutex) -> c_int {
    mutex.unlock();
    0
}

#[unsafe(no_mangle)]
extern "C" fn mishim_pthread_mutex_destroy() -> c_int {
    0
}

/// Every user and group ID. mimalloc compares them to distrust its variables, which the shim
/// withholds from a privileged process anyway.
#[unsafe(no_mangle)]
extern "C" fn mishim_identity() -> u32 {
    0
}

#[unsafe(no_mangle)]
extern "C" fn mishim_pthread_atfork(
    lock: Option<extern "C" fn()>,
    unlock: Option<extern "C" fn()>,
) -> c_int {
    ForkHandler::Lock.set(lock);
    ForkHandler::Unlock.set(unlock);
    0
}

/// mimalloc's only key tells it of a thread's end, and the shim has a key for that already.
#[unsafe(no_mangle)]
extern "C" fn mishim_pthread_key_create(
    key: &mut core::mem::MaybeUninit<libc::pthread_key_t>,
) -> c_int {
    key.write(0);
    0
}

#[unsafe(no_mangle)]
extern "C" fn mishim_pthread_setspecific(_key: libc::pthread_key_t, value: *const c_void) -> c_int {
    if !value.is_null() {
        thread::watch_exit();
    }
    0
}
