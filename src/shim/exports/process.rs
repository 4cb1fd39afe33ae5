//! Calls that the shim only listens to, before it passes them on unchanged.
//!
//! `prctl` and `syscall` are variadic. On Linux, both architectures pass variadic integers exactly
//! like the named ones here.

use core::ffi::{c_int, c_long, c_void};

use crate::protocol::session::{HeapState, Obstacle};
use crate::shim::backing::{self, Handler};
use crate::shim::{fork, report, sandbox, start, sys};

/// Behind every `pthread_atfork`. Another library's constructor can run before ours.
#[unsafe(no_mangle)]
unsafe extern "C" fn __register_atfork(
    prepare: Handler,
    parent: Handler,
    child: Handler,
    owner: *mut c_void,
) -> c_int {
    fork::register();
    // SAFETY: passed on to the caller.
    backing::REGISTER_ATFORK
        .next()
        .map_or(libc::ENOMEM, |register| unsafe { register(prepare, parent, child, owner) })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn prctl(option: c_int, a: usize, b: usize, c: usize, d: usize) -> c_int {
    let call = || {
        // SAFETY: passed on to the caller.

        backing::PRCTL
            .next()
            .map_or_else(missing, |prctl| unsafe { prctl(option, a, b, c, d) }.into())
    };
    around_prctl(option, a, call) as c_int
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
    let call = move || {
        // SAFETY: passed on to the caller.

        backing::SYSCALL
            .next()
            .map_or_else(missing, |syscall| unsafe { syscall(number, a, b, c, d, e, f) })
    };
    match (number, a as u32) {
        (libc::SYS_prctl, _) => around_prctl(a as c_int, b, call),
        (libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER) => around_seccomp(false, call),
        (libc::SYS_seccomp, libc::SECCOMP_SET_MODE_STRICT) => around_seccomp(true, call),
        _ => call(),
    }
}

#[inline(always)]
fn around_prctl(option: c_int, argument: usize, call: impl FnOnce() -> c_long) -> c_long {
    match option {
        libc::PR_SET_SECCOMP => {
            return around_seccomp(argument as u32 == libc::SECCOMP_MODE_STRICT, call);
        }
        libc::PR_SET_TSC if argument == libc::PR_TSC_SIGSEGV as usize => {
            crate::shim::sampler::stop()
        }
        libc::PR_SET_THP_DISABLE if argument != 0 => report::obstacle(Obstacle::DisabledByProgram),
        _ => {}
    }
    call()
}

#[inline(always)]
fn around_seccomp(strict: bool, call: impl FnOnce() -> c_long) -> c_long {
    let result = sandbox::install(call);
    if strict && result == 0 {
        crate::shim::sampler::stop();
    }
    // Strict mode allows no mapping at all, so mimalloc must not start.
    if strict && result == 0 && !start::is_running() {
        start::stand_aside(HeapState::StrictSeccomp);
    }
    result
}

pub fn missing() -> c_long {
    sys::errno().set(libc::ENOSYS);
    -1
}
