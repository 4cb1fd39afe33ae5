//! The system calls that the shim can do without, and which of them an inherited seccomp filter allows.
//!
//! A filter may kill for a call that it forbids, and a process cannot read its own. So the runner
//! tries each call in a child first, and tells the shim.

use core::ffi::{c_int, c_long};

use super::residency::leading_number;

/// `FILTERS:FORBIDDEN`: how many filters the runner had, and a decimal mask over [`OPTIONAL_CALLS`].
pub const VARIABLE: &str = "MISHIM_SECCOMP";

pub const THREAD_FLAGS: c_int = libc::CLONE_VM
    | libc::CLONE_FS
    | libc::CLONE_FILES
    | libc::CLONE_SIGHAND
    | libc::CLONE_THREAD
    | libc::CLONE_SYSVSEM
    | libc::CLONE_SETTLS
    | libc::CLONE_PARENT_SETTID
    | libc::CLONE_CHILD_CLEARTID;

#[derive(Clone, Copy)]
pub struct Call {
    pub number: c_long,
    /// The place and value of an argument that filters often look at.
    pub argument: Option<(usize, usize)>,
}

const fn call(number: c_long) -> Call {
    Call { number, argument: None }
}

const fn madvise(advice: usize) -> Call {
    Call { number: libc::SYS_madvise, argument: Some((2, advice)) }
}

const fn prctl(option: c_int) -> Call {
    Call { number: libc::SYS_prctl, argument: Some((0, option as usize)) }
}

pub const DISCARD: Call = madvise(libc::MADV_DONTNEED as usize);

/// The places in this list are the bits of [`VARIABLE`]'s mask, so new calls go last.
pub const OPTIONAL_CALLS: [Call; 33] = [
    DISCARD,
    madvise(libc::MADV_DOFORK as usize),
    madvise(libc::MADV_HUGEPAGE as usize),
    madvise(libc::MADV_NOHUGEPAGE as usize),
    madvise(libc::MADV_DONTDUMP as usize),
    madvise(libc::MADV_DODUMP as usize),
    madvise(libc::MADV_WIPEONFORK as usize),
    madvise(libc::MADV_KEEPONFORK as usize),
    // MADV_COLD, MADV_POPULATE_READ, MADV_POPULATE_WRITE, MADV_COLLAPSE and MADV_GUARD_REMOVE.
    madvise(20),
    madvise(22),
    madvise(23),
    madvise(25),
    madvise(103),
    prctl(libc::PR_SET_NAME),
    prctl(libc::PR_SET_NO_NEW_PRIVS),
    prctl(libc::PR_SET_SECCOMP),
    prctl(libc::PR_GET_THP_DISABLE),
    prctl(libc::PR_GET_TID_ADDRESS),
    call(libc::SYS_clone),
    call(libc::SYS_tgkill),
    call(libc::SYS_mincore),
    call(libc::SYS_membarrier),
    call(libc::SYS_mremap),
    call(libc::SYS_munlock),
    call(libc::SYS_getrusage),
    call(libc::SYS_sched_getaffinity),
    call(libc::SYS_getrandom),
    call(libc::SYS_getcpu),
    call(libc::SYS_geteuid),
    call(libc::SYS_close_range),
    call(libc::SYS_process_vm_readv),
    call(libc::SYS_get_mempolicy),
    call(libc::SYS_sysinfo),
];

/// The bit of the call with these arguments, or zero if it is not optional.
#[inline(always)]
pub fn bit_of(number: c_long, arguments: &[usize]) -> u64 {
    let is_it = |call: &Call| {
        call.number == number
            && call.argument.is_none_or(|(place, value)| arguments.get(place) == Some(&value))
    };
    OPTIONAL_CALLS.iter().position(is_it).map_or(0, |place| 1 << place)
}

/// The count of a process's filters, from its `status` file. Before Linux 5.9 any number counts as one.
pub fn count_in(status: &[u8]) -> Option<u64> {
    let field = |label: &[u8]| {
        leading_number(
            status.split(|&byte| byte == b'\n').find_map(|line| line.strip_prefix(label))?,
        )
    };
    field(b"Seccomp_filters:\t").or_else(|| field(b"Seccomp:\t").map(|mode| mode.min(1)))
}
