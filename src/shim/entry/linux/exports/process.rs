//! Calls that the shim only listens to, before it passes them on unchanged.
//!
//! `prctl` and `syscall` are variadic. On Linux, both architectures pass variadic integers exactly
//! like the named ones here.

use core::arch::naked_asm;
use core::ffi::{c_int, c_long, c_void};

use super::children;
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
use crate::shim::memory::{density, pools, transparent};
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
    around_prctl(option, [a, b], || unsafe { prctl(option, a, b, c, d) }.into()) as c_int
}

/// Returns the function that [`syscall`] goes on to. A child on another stack, or on the same one
/// before its parent, could not return through a frame of ours.
extern "C" fn route(number: c_long, flags: usize) -> usize {
    const SYS_VFORK: c_long = if cfg!(target_arch = "x86_64") { 58 } else { libc::SYS_clone };
    let glibcs = SYSCALL.next().map(|it| it as usize);
    if number == libc::SYS_clone {
        children::before_clone(flags as c_int);
    } else if number == SYS_VFORK {
        vfork::prepare();
    }
    let is_passed_on =
        [libc::SYS_clone, libc::SYS_clone3, SYS_VFORK, libc::SYS_rt_sigreturn].contains(&number);
    glibcs.filter(|_| is_passed_on).unwrap_or(listen_to_syscall as *const () as usize)
}

#[unsafe(naked)]
#[unsafe(no_mangle)]
unsafe extern "C" fn syscall() {
    #[cfg(target_arch = "x86_64")]
    naked_asm!(
        ".cfi_startproc",
        "endbr64",
        ".irp register, rdi, rsi, rdx, rcx, r8, r9, rax",
        "push \\register",
        ".cfi_adjust_cfa_offset 8",
        ".endr",
        "call {}",
        "mov r11, rax",
        ".irp register, rax, r9, r8, rcx, rdx, rsi, rdi",
        "pop \\register",
        ".cfi_adjust_cfa_offset -8",
        ".endr",
        "jmp r11",
        ".cfi_endproc",
        sym route,
    );
    // The hint is `bti c`, and a jump through x16 may land on another.
    #[cfg(target_arch = "aarch64")]
    naked_asm!(
        ".cfi_startproc",
        "hint 34",
        "stp x0, x1, [sp, -64]!",
        ".cfi_def_cfa_offset 64",
        "stp x2, x3, [sp, 16]",
        "stp x4, x5, [sp, 32]",
        "stp x6, x30, [sp, 48]",
        ".cfi_offset 30, -8",
        "bl {}",
        "mov x16, x0",
        "ldp x6, x30, [sp, 48]",
        "ldp x4, x5, [sp, 32]",
        "ldp x2, x3, [sp, 16]",
        "ldp x0, x1, [sp], 64",
        ".cfi_def_cfa_offset 0",
        ".cfi_restore 30",
        "br x16",
        ".cfi_endproc",
        sym route,
    );
}

unsafe extern "C" fn listen_to_syscall(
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
        (libc::SYS_prctl, _) => around_prctl(a as c_int, [b, c], call),
        (libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER) => around_seccomp(Some(c), call),
        (libc::SYS_seccomp, libc::SECCOMP_SET_MODE_STRICT) => around_seccomp(None, call),
        (libc::SYS_mlockall, _) => around_mlockall(a as c_int, call),
        (SYS_SETRLIMIT, resource) => around_limit(0, resource, b as _, call),
        (libc::SYS_prlimit64, _) => around_limit(a as c_int, b as u32, c as _, call),
        (libc::SYS_userfaultfd, _) => {
            // Pages that were there in advance would never reach the program's handler.
            runtime_heaps::stop(Outcome::OwnPaging);
            density::note_own_paging();
            call()
        }
        _ if changes_privileges(number) => without_thread(call),
        _ => call(),
    }
}

#[inline(always)]
fn around_prctl(
    option: c_int,
    [argument, next]: [usize; 2],
    call: impl FnOnce() -> c_long,
) -> c_long {
    match option {
        libc::PR_SET_SECCOMP => {
            around_seccomp((argument as u32 != libc::SECCOMP_MODE_STRICT).then_some(next), call)
        }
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

/// Strict mode has no `program`.
#[inline(always)]
fn around_seccomp(program: Option<usize>, call: impl FnOnce() -> c_long) -> c_long {
    if vfork::is_child() && sandbox::confine_to_child() {
        return call();
    }
    let strict = program.is_none();
    program.inspect(|&program| sandbox::read_own_filter(program));
    sampler::before_filter();
    let result = without_thread(|| sandbox::install(pools::before_filter, call));
    if strict && result == 0 {
        sandbox::note_strict_mode();
        sampler::stop();
    }
    // Strict mode allows no mapping at all, so mimalloc must not start.
    if strict && result == 0 && mimalloc::started().is_none() {
        start::fall_back(HeapState::StrictSeccomp);
    }
    result
}
