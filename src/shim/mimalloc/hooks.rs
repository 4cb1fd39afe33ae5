//! What mimalloc calls in place of libc. The build script renames each with a `-D` flag.
//!
//! So the shim decides where mappings go and which system calls are made, and mimalloc never
//! reaches a program's own wrappers or its `errno`.

use core::ffi::{c_int, c_long, c_void};
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicPtr, AtomicUsize};

use super::layout::SLICE_BYTES;
use crate::shim::{backing, pages, sandbox, sys, thread, window};

// Rust exports every unmangled name, and these are for mimalloc alone.
core::arch::global_asm!(
    ".hidden mishim_mmap, mishim_munmap, mishim_mprotect, mishim_madvise, mishim_syscall",
    ".hidden mishim_sleep, mishim_identity, mishim_sysconf",
    ".hidden mishim_pthread_mutex_lock,  mishim_pthread_mutex_unlock",
    ".hidden mishim_prctl, mishim_clock_gettime, mishim_errno_location, mishim_environ",
    ".hidden mishim_pthread_atfork, mishim_pthread_key_create, mishim_pthread_setspecific",
);

/// Enough for mimalloc's records and the root of its page map.
const STARTING_BYTES: usize = 5 << 20;

static STARTING_NEXT: AtomicUsize = AtomicUsize::new(0);
static STARTING_END: AtomicUsize = AtomicUsize::new(0);

static FORK_HANDLERS: [AtomicPtr<()>; 2] = [const { AtomicPtr::new(core::ptr::null_mut()) }; 2];

/// Runs `start` with memory in hand for it, because mimalloc aborts if a mapping fails then.
pub fn with_starting_memory(start: impl FnOnce()) -> Option<()> {
    let memory =
        sys::map(0, STARTING_BYTES, sys::READ_WRITE, sys::ANONYMOUS | libc::MAP_NORESERVE).ok()?;
    pages::keep_small(memory..memory + STARTING_BYTES);
    STARTING_NEXT.store(memory, Relaxed);
    STARTING_END.store(memory + STARTING_BYTES, Relaxed);
    start();
    let spare =
        STARTING_NEXT.load(Relaxed).next_multiple_of(SLICE_BYTES)..STARTING_END.swap(0, Relaxed);
    // SAFETY: that part was never handed out.
    let _ = unsafe { sys::unmap(spare.start, spare.len()) };
    Some(())
}

fn take_starting_memory(length: usize) -> Option<usize> {
    let address = STARTING_NEXT.load(Relaxed).next_multiple_of(SLICE_BYTES);
    let end = address.checked_add(length).filter(|&end| end <= STARTING_END.load(Relaxed))?;
    STARTING_NEXT.store(end, Relaxed);
    Some(address)
}

/// mimalloc's own fork handlers, which the shim runs at the right moment.
///
/// The one for the child is left out. It unlocks too, but then adopts the pages of the lost
/// threads, which the fork may have caught halfway through changing them.
#[derive(Clone, Copy)]
pub enum ForkHandlers {
    Lock,
    Unlock,
}

impl ForkHandlers {
    /// # Safety
    /// `Lock` is followed by `Unlock` in the same thread, on each side of a fork.
    pub unsafe fn run(self, _: super::Started) {
        let handler = FORK_HANDLERS
            .get(self as usize)
            .map_or(core::ptr::null_mut(), |slot| slot.load(Relaxed));
        // SAFETY: the slot holds null or what mimalloc passed to `pthread_atfork`.
        let handler = unsafe { core::mem::transmute::<*mut (), Option<extern "C" fn()>>(handler) };
        if let Some(handler) = handler {
            handler();
        }
    }
}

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
extern "C" fn mishim_mmap(_hint: usize, length: usize, protection: c_int, flags: c_int) -> isize {
    as_in_c(take_starting_memory(length).map_or_else(|| pages::map(length, protection, flags), Ok))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn mishim_munmap(address: usize, length: usize) -> c_int {
    // SAFETY: mimalloc unmaps only what it mapped and has finished with.
    as_in_c(unsafe { window::vacate(address, length) }.map(|()| 0)) as c_int
}

#[unsafe(no_mangle)]
unsafe extern "C" fn mishim_mprotect(address: usize, length: usize, protection: c_int) -> c_int {
    // The starting memory is writable already, and a refusal there would be fatal.
    if !window::contains(address as *mut u8) {
        return 0;
    }
    // SAFETY: mimalloc changes only its own memory.
    as_in_c(unsafe { sys::protect(address, length, protection) }.map(|()| 0)) as c_int
}

#[unsafe(no_mangle)]
unsafe extern "C" fn mishim_madvise(address: usize, length: usize, advice: c_int) -> c_int {
    let result = match advice {
        // SAFETY: mimalloc purges only free slices.
        libc::MADV_DONTNEED => unsafe { pages::discard(address..address + length) }.map(|()| 0),
        libc::MADV_FREE => {
            // SAFETY: mimalloc purges only free slices. On EINVAL mimalloc falls back to MADV_DONTNEED.
            sandbox::unless_filtered(|| unsafe {
                sys::call(libc::SYS_madvise, [address, length, advice as usize])
            })
            .unwrap_or(Err(libc::EINVAL))
        }
        _ => Err(libc::EINVAL),
    };
    as_in_c(result) as c_int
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
    now.write(backing::coarse_time());
    0
}

/// mimalloc yields with `sleep(0)`, which in glibc is a cancellation point.
#[unsafe(no_mangle)]
extern "C" fn mishim_sleep() -> u32 {
    sys::pause();
    0
}

/// mimalloc asks only for the page size.
#[unsafe(no_mangle)]
extern "C" fn mishim_sysconf() -> c_long {
    sys::page_size() as c_long
}

/// A lock profiler wraps these, and may allocate in its wrappers.
macro_rules! past_wrappers {
    ($($hook:ident = $name:literal;)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $hook(mutex: *mut libc::pthread_mutex_t) -> c_int {
            backing::functions! { GLIBC = $name(*mut libc::pthread_mutex_t) -> c_int; }

            // SAFETY: mimalloc passes its own mutex.
            GLIBC.glibc().map_or(libc::EINVAL, |function| unsafe { function(mutex) })
        }
    )*};
}

past_wrappers! {
    mishim_pthread_mutex_lock = c"pthread_mutex_lock";
    mishim_pthread_mutex_unlock = c"pthread_mutex_unlock";
}

/// Every user and group ID. mimalloc compares them to distrust its variables, which the shim
/// withholds from a privileged process anyway.
#[unsafe(no_mangle)]
extern "C" fn mishim_identity() -> u32 {
    0
}

#[unsafe(no_mangle)]
extern "C" fn mishim_pthread_atfork(prepare: *mut (), parent: *mut ()) -> c_int {
    FORK_HANDLERS
        .iter()
        .zip([prepare, parent])
        .for_each(|(slot, handler)| slot.store(handler, Relaxed));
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
