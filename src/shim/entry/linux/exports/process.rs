//! Calls that the shim only listens to, before it passes them on unchanged.
//!
//! `prctl` and `syscall` are variadic. On Linux, both architectures pass variadic integers exactly
//! like the named ones here.

use core::ffi::{c_int, c_long, c_void};

use super::missing::missing;
use super::privileges::{changes_privileges, without_thread};
use crate::protocol::boost::Outcome;
use crate::protocol::session::HeapState;
use crate::shim::boost::runtime_heaps;
use crate::shim::entry::linux::fork;
use crate::shim::heap::limits::{around_limit, around_mlockall};
use crate::shim::heap::start;
use crate::shim::loader::function::functions;
use crate::shim::loader::glibc::{self, ForkHandler};
use crate::shim::memory::{pools, transparent};
use crate::shim::mimalloc;
use crate::shim::os::{sandbox, vfork};
use crate::shim::profiler::sampler;

/// The libc crate has no name for it on aarch64.
const SYS_SETRLIMIT: c_long = if cfg!(target_arch = "x86_64") { 160 } else { 164 };

functions! {
    PRCTL = c"prctl"(c_int, ...) -> c_int;
    SYSCALL = c"syscall"(c_long, ...) -> c_long;
}

/// Behind every `pthread_atfork`. Another library's constructor can run before ours.
#[unsafe(no_mangle)]
unsafe extern "C" fn __register_atfork(
    prepare: ForkHandler,
    parent: ForkHandler,
    child: ForkHandler,
    owner: *mut c_void,
) -> c_int {
    fork::register();
    let Some(register) = glibc::REGISTER_ATFORK.next() else { return libc::ENOMEM };
    // SAFETY: passed on to the caller.
    unsafe { register(prepare, parent, child, owner) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn prctl(option: c_int, a: usize, b: usize, c: usize, d: usize) -> c_int {
    let Some(prctl) = PRCTL.next() else { return missing() as c_int };
    // SAFETY: passed on to the caller.
    around_prctl(option, a, || unsafe { prctl(option, a, b, c, d) }.into()) as c_int
}

#[unsafe(no_mangle)]
unsafe extern "C" fn syscall(
    number: c_long,
    a: usize,
    b: usize,
    c: usize,
    d: usize,
    e: usize,
    f: usize,
) -> c_long {
    let Some(syscall) = SYSCALL.next() else { return missing() };
    // SAFETY: passed on to the caller.
    let call = move || unsafe { syscall(number, a, b, c, d, e, f) };
    match (number, a as u32) {
        (libc::SYS_prctl, _) => around_prctl(a as c_int, b, call),
        (libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER) => around_seccomp(false, call),
        (libc::SYS_seccomp, libc::SECCOMP_SET_MODE_STRICT) => around_seccomp(true, call),
        (libc::SYS_mlockall, _) => around_mlockall(a as c_int, call),
        (SYS_SETRLIMIT, resource) => around_limit(0, resource, b as _, call),
        (libc::SYS_prlimit64, _) => around_limit(a as c_int, b as u32, c as _, call),
        (libc::SYS_userfaultfd, _) => {
            // Pages that were there in advance would never reach the program's handler.
            runtime_heaps::stop(Outcome::OwnPaging);
            call()
        }
        _ if changes_privileges(number) => without_thread(call),
        _ => call(),
    }
}

#[inline(always)]
fn around_prctl(option: c_int, argument: usize, call: impl FnOnce() -> c_long) -> c_long {
    match option {
        libc::PR_SET_SECCOMP => around_seccomp(argument as u32 == libc::SECCOMP_MODE_STRICT, call),
        libc::PR_SET_NO_NEW_PRIVS
        | libc::PR_CAPBSET_DROP
        | libc::PR_CAP_AMBIENT
        | libc::PR_SET_SECUREBITS => without_thread(call),
        libc::PR_SET_THP_DISABLE => {
            let result = call();
            if result == 0 {
                transparent::note_process_switch(argument != 0);
            }
            result
        }
        libc::PR_SET_TSC if argument == libc::PR_TSC_SIGSEGV as usize && !vfork::is_child() => {
            sampler::stop();
            call()
        }
        _ => call(),
    }
}

#[inline(always)]
fn around_seccomp(strict: bool, call: impl FnOnce() -> c_long) -> c_long {
    if vfork::is_child() && sandbox::confine_to_child() {
        return call();
    }
    sampler::before_filter();
    let result = without_thread(|| sandbox::install(pools::before_filter, call));
    if strict && result == 0 {
        sampler::stop();
    }
    // Strict mode allows no mapping at all, so mimalloc must not start.
    if strict && result == 0 && mimalloc::started().is_none() {
        start::fall_back(HeapState::StrictSeccomp);
    }
    result
}
