//! Finding out which of the shim's optional system calls the runner's seccomp filters allow.

use std::sync::LazyLock;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use memmap2::MmapMut;

use crate::protocol::filter::{self, Call, OPTIONAL_CALLS, THREAD_FLAGS};

/// The variable that tells a program's shim, unless the kernel does not say whether there are filters.
pub fn filter_variable() -> Option<(&'static str, &'static str)> {
    static VALUE: LazyLock<Option<String>> = LazyLock::new(|| {
        let count = filter::count_in(&std::fs::read("/proc/self/status").ok()?)?;
        let forbidden = if count == 0 { 0 } else { forbidden_calls().unwrap_or(u64::MAX) };
        Some(format!("{count}:{forbidden}"))
    });
    Some((filter::VARIABLE, VALUE.as_deref()?))
}

/// One child tries them all. If it is killed, another goes on after the fatal call.
fn forbidden_calls() -> Option<u64> {
    let mut stack = MmapMut::map_anon(1 << 16).ok()?;
    let flags = libc::MAP_SHARED | libc::MAP_ANONYMOUS;
    // SAFETY: it asks for no particular address.
    let page = unsafe {
        libc::mmap(std::ptr::null_mut(), 8, libc::PROT_READ | libc::PROT_WRITE, flags, -1, 0)
    };
    // SAFETY: the page is zeros, and stays mapped.
    let next = (page != libc::MAP_FAILED).then(|| unsafe { AtomicUsize::from_ptr(page.cast()) })?;
    let mut forbidden = 0;
    while next.load(SeqCst) < OPTIONAL_CALLS.len() {
        // SAFETY: the child makes only system calls, and the stack is its own copy.
        unsafe {
            match libc::fork() {
                -1 => return None,
                0 => {
                    // With this limit, not even a handler at the end of a pipe gets a core file.
                    libc::setrlimit(libc::RLIMIT_CORE, &libc::rlimit { rlim_cur: 1, rlim_max: 1 });
                    libc::signal(libc::SIGSYS, libc::SIG_DFL);
                    while let Some(&call) = OPTIONAL_CALLS.get(next.load(SeqCst)) {
                        attempt(call, stack.as_mut_ptr_range().end);
                        next.fetch_add(1, SeqCst);
                    }
                    libc::_exit(0)
                }
                child => {
                    while libc::waitpid(child, std::ptr::null_mut(), 0) == -1
                        && std::io::Error::last_os_error().kind() == std::io::ErrorKind::Interrupted
                    {
                    }
                }
            }
        }
        forbidden |= 1 << next.fetch_add(1, SeqCst);
    }
    Some(forbidden & ((1 << OPTIONAL_CALLS.len()) - 1))
}

/// A call that fails does no harm, here or in the shim. Only one that kills does.
///
/// # Safety
/// This is a child that is about to end, and `stack` is the top of memory with no other use.
unsafe fn attempt(call: Call, stack: *mut u8) {
    extern "C" fn end(_: *mut libc::c_void) -> libc::c_int {
        0
    }
    static THREAD: AtomicUsize = AtomicUsize::new(0);
    let mut arguments = [0; 6];
    call.argument.inspect(|&(place, value)| arguments[place] = value);
    let [a, b, c, d, e, f] = arguments;
    // SAFETY: with zeros, no call has an address to write to. The thread uses no local storage.
    unsafe {
        if call.number == libc::SYS_clone {
            let (id, null) = (THREAD.as_ptr(), std::ptr::null_mut());
            libc::clone(end, stack.cast(), THREAD_FLAGS, null, id, stack, id);
            // A filter may kill only the calling thread, which no other must outlive.
            while THREAD.load(SeqCst) != 0 {
                std::hint::spin_loop();
            }
        } else {
            libc::syscall(call.number, a, b, c, d, e, f);
        }
    }
}
