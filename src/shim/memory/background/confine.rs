//! A seccomp filter for the background thread alone.
//!
//! A program can drop its privileges with a raw system call, which the thread would never hear of.
//! Whoever then takes over the program must gain nothing by taking over the thread too.

use libc::{BPF_ABS, BPF_JEQ, BPF_JGE, BPF_JMP, BPF_LD, BPF_RET, BPF_W, c_long, sock_filter};

use crate::protocol::filter_program::ARCHITECTURE;
use crate::shim::os::sys;

/// From here on, advice needs privilege.
const MADV_HWPOISON: u32 = 100;

/// None of them opens anything, or depends on who asks.
const ALLOWED: [c_long; 9] = [
    libc::SYS_futex,
    libc::SYS_mincore,
    libc::SYS_membarrier,
    libc::SYS_getrusage,
    libc::SYS_clock_gettime,
    libc::SYS_pread64,
    libc::SYS_close,
    libc::SYS_restart_syscall,
    libc::SYS_exit,
];

const fn rule(code: u32, k: u32, jt: usize, jf: usize) -> sock_filter {
    sock_filter { code: code as u16, jt: jt as u8, jf: jf as u8, k }
}

const fn load(offset: u32) -> sock_filter {
    rule(BPF_LD | BPF_W | BPF_ABS, offset, 0, 0)
}

const RULES: [sock_filter; ALLOWED.len() + 11] = {
    let (count, equals) = (ALLOWED.len(), BPF_JMP | BPF_JEQ);
    let mut rules = [rule(BPF_RET, libc::SECCOMP_RET_ALLOW, 0, 0); _];
    rules[0] = load(4);
    rules[1] = rule(equals, ARCHITECTURE as u32, 0, count + 7);
    rules[2] = load(0);
    let mut index = 0;
    while index < count {
        rules[3 + index] = rule(equals, ALLOWED[index] as u32, count + 6 - index, 0);
        index += 1;
    }
    // The kernel takes this advice only for the caller's own memory.
    rules[count + 3] = rule(equals, libc::SYS_process_madvise as u32, 0, 2);
    rules[count + 4] = load(40);
    rules[count + 5] = rule(equals, libc::MADV_DONTNEED as u32, 4, 3);
    rules[count + 6] = rule(equals, libc::SYS_madvise as u32, 0, 2);
    rules[count + 7] = load(32);
    rules[count + 8] = rule(BPF_JMP | BPF_JGE, MADV_HWPOISON, 0, 1);
    rules[count + 9] = rule(BPF_RET, libc::SECCOMP_RET_ERRNO | libc::EPERM as u32, 0, 0);
    rules
};

/// Returns whether it worked.
pub fn this_thread() -> bool {
    let mut rules = RULES;
    let program = libc::sock_fprog { len: rules.len() as u16, filter: rules.as_mut_ptr() };
    let install = [
        libc::PR_SET_SECCOMP as usize,
        libc::SECCOMP_MODE_FILTER as usize,
        &raw const program as usize,
    ];
    // SAFETY: both calls affect only this thread, and the kernel only reads the program.
    unsafe {
        sys::call(libc::SYS_prctl, [libc::PR_SET_NO_NEW_PRIVS as usize, 1]).is_ok()
            && sys::call(libc::SYS_prctl, install).is_ok()
    }
}

pub fn is_root() -> bool {
    // SAFETY: it takes no arguments.
    unsafe { sys::call(libc::SYS_geteuid, []) == Ok(0) }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::protocol::filter_program::{lets_through, verdict};

    #[test]
    fn only_harmless_calls_and_advice_get_through() {
        let allows = |number, third: u32, fourth: i32| {
            let arguments = [0, 0, third.into(), fourth as u64, 0, 0];
            lets_through(verdict(&RULES, number, arguments).unwrap())
        };
        assert!(ALLOWED.iter().all(|&number| allows(number, 0, 0)));
        assert!(allows(libc::SYS_madvise, libc::MADV_DONTNEED as u32, 0));
        assert!(allows(libc::SYS_process_madvise, 200, libc::MADV_DONTNEED));
        assert!(!allows(libc::SYS_madvise, MADV_HWPOISON, libc::MADV_DONTNEED));
        assert!(!allows(libc::SYS_process_madvise, 4, libc::MADV_PAGEOUT));
        assert!(!allows(libc::SYS_openat, 4, libc::MADV_DONTNEED));
    }
}
