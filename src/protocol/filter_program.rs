//! Running a seccomp filter, which is a classic BPF program, on a system call that was not made.

use libc::{
    BPF_ABS, BPF_ADD, BPF_ALU, BPF_AND, BPF_DIV, BPF_IMM, BPF_JA, BPF_JEQ, BPF_JGE, BPF_JGT,
    BPF_JMP, BPF_JSET, BPF_LD, BPF_LDX, BPF_LSH, BPF_MEM, BPF_MISC, BPF_MUL, BPF_OR, BPF_RET,
    BPF_RSH, BPF_ST, BPF_STX, BPF_SUB, BPF_X, BPF_XOR, sock_filter,
};

/// `AUDIT_ARCH_X86_64` or `AUDIT_ARCH_AARCH64`.
pub const ARCHITECTURE: u64 = if cfg!(target_arch = "x86_64") { 0xc000_003e } else { 0xc000_00b7 };
/// In a return, this takes the accumulator.
const BPF_A: u32 = 0x10;

pub fn lets_through(verdict: u32) -> bool {
    matches!(
        verdict & libc::SECCOMP_RET_ACTION_FULL,
        libc::SECCOMP_RET_ALLOW | libc::SECCOMP_RET_LOG
    )
}

/// What the filter returns. None for an instruction that no filter is known to use.
pub fn verdict(filter: &[sock_filter], number: i64, arguments: [u64; 6]) -> Option<u32> {
    let data = |index: usize| {
        let word =
            [number as u64 | ARCHITECTURE << 32, 0].into_iter().chain(arguments).nth(index / 2)?;
        Some((word >> (index % 2 * 32)) as u32)
    };
    let (mut a, mut x, mut scratch, mut next) = (0u32, 0u32, [0u32; 16], 0);
    loop {
        let sock_filter { code, jt, jf, k } = *filter.get(next)?;
        let code = u32::from(code);
        let operand = if code & BPF_X != 0 { x } else { k };
        let load = || match code & 0xe0 {
            BPF_ABS => data(k as usize / 4),
            BPF_IMM => Some(k),
            BPF_MEM => scratch.get(k as usize).copied(),
            _ => None,
        };
        next += 1;
        match (code & 7, code & 0xf0) {
            (BPF_RET, _) => return Some(if code & BPF_A != 0 { a } else { k }),
            (BPF_LD, _) => a = load()?,
            (BPF_LDX, _) => x = load()?,
            (BPF_ST, _) => *scratch.get_mut(k as usize)? = a,
            (BPF_STX, _) => *scratch.get_mut(k as usize)? = x,
            (BPF_MISC, 0) => x = a,
            (BPF_MISC, _) => a = x,
            (BPF_ALU, operation) => a = calculate(operation, a, operand)?,
            (BPF_JMP, BPF_JA) => next += k as usize,
            (_, test) => next += usize::from(if holds(test, a, operand)? { jt } else { jf }),
        }
    }
}

fn calculate(operation: u32, a: u32, operand: u32) -> Option<u32> {
    match operation {
        BPF_ADD => Some(a.wrapping_add(operand)),
        BPF_SUB => Some(a.wrapping_sub(operand)),
        BPF_MUL => Some(a.wrapping_mul(operand)),
        BPF_DIV => a.checked_div(operand),
        BPF_AND => Some(a & operand),
        BPF_OR => Some(a | operand),
        BPF_XOR => Some(a ^ operand),
        BPF_LSH => a.checked_shl(operand),
        BPF_RSH => a.checked_shr(operand),
        _ => None,
    }
}

fn holds(test: u32, a: u32, operand: u32) -> Option<bool> {
    match test {
        BPF_JEQ => Some(a == operand),
        BPF_JGT => Some(a > operand),
        BPF_JGE => Some(a >= operand),
        BPF_JSET => Some(a & operand != 0),
        _ => None,
    }
}
