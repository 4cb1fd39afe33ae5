//! All that the unwinder knows of each processor.

use core::arch::asm;
use core::mem::offset_of;

use libc::{mcontext_t, ucontext_t};

/// The registers that unwinding needs.
#[derive(Clone, Copy)]
pub struct Registers {
    /// An address inside the frame's current instruction, which is mostly a call.
    pub pc: usize,
    pub sp: usize,
    pub fp: usize,
    /// Arm's link register where a signal saved it; otherwise zero.
    pub lr: usize,
}

pub use processor::*;

#[cfg(target_arch = "x86_64")]
mod processor {
    use super::*;

    pub const STACK_POINTER: gimli::Register = gimli::X86_64::RSP;
    pub const FRAME_POINTER: gimli::Register = gimli::X86_64::RBP;
    pub const RETURN_ADDRESS: gimli::Register = gimli::X86_64::RA;
    pub const VENDOR: gimli::Vendor = gimli::Vendor::Default;
    /// `mov rax, 15; syscall`, to which a signal handler returns.
    pub const SIGRETURN: &[u8] = &[0x48, 0xc7, 0xc0, 0x0f, 0, 0, 0, 0x0f, 0x05];

    const fn saved(register: libc::c_int) -> usize {
        offset_of!(ucontext_t, uc_mcontext) + offset_of!(mcontext_t, gregs) + 8 * register as usize
    }

    /// How far above the stack pointer a signal's frame holds each register.
    pub const SAVED: Registers = Registers {
        pc: saved(libc::REG_RIP),
        sp: saved(libc::REG_RSP),
        fp: saved(libc::REG_RBP),
        lr: 0,
    };

    /// The registers of the function into which this is inlined.
    #[inline(always)]
    pub fn capture() -> Registers {
        let (pc, sp, fp);
        // SAFETY: only copies registers.
        unsafe {
            asm!(
                "mov rax, rbp", "mov rcx, rsp", "lea rdx, [rip - 1]",
                out("rax") fp, out("rcx") sp, out("rdx") pc,
                options(nomem, preserves_flags),
            );
        }
        Registers { pc, sp, fp, lr: 0 }
    }

    pub fn code_address(return_address: usize) -> usize {
        return_address
    }
}

#[cfg(target_arch = "aarch64")]
mod processor {
    use super::*;

    pub const STACK_POINTER: gimli::Register = gimli::AArch64::SP;
    pub const FRAME_POINTER: gimli::Register = gimli::AArch64::X29;
    pub const RETURN_ADDRESS: gimli::Register = gimli::AArch64::X30;
    pub const VENDOR: gimli::Vendor = gimli::Vendor::AArch64;
    /// `mov x8, #139; svc #0`, to which a signal handler returns.
    pub const SIGRETURN: &[u8] = &[0x68, 0x11, 0x80, 0xd2, 0x01, 0x00, 0x00, 0xd4];

    const CONTEXT: usize = size_of::<libc::siginfo_t>() + offset_of!(ucontext_t, uc_mcontext);

    /// How far above the stack pointer a signal's frame holds each register.
    pub const SAVED: Registers = Registers {
        pc: CONTEXT + offset_of!(mcontext_t, pc),
        sp: CONTEXT + offset_of!(mcontext_t, sp),
        fp: CONTEXT + offset_of!(mcontext_t, regs) + 8 * 29,
        lr: CONTEXT + offset_of!(mcontext_t, regs) + 8 * 30,
    };

    /// The registers of the function into which this is inlined.
    #[inline(always)]
    pub fn capture() -> Registers {
        let (pc, sp, fp);
        // SAFETY: only copies registers. Claiming x30 makes the function save it before here.
        unsafe {
            asm!(
                "mov {fp}, x29", "mov {sp}, sp", "adr {pc}, .",
                fp = out(reg) fp, sp = out(reg) sp, pc = out(reg) pc, out("x30") _,
                options(nomem, preserves_flags),
            );
        }
        Registers { pc, sp, fp, lr: 0 }
    }

    /// Takes off the signature of pointer authentication.
    pub fn code_address(return_address: usize) -> usize {
        let mut address = return_address;
        // SAFETY: this is `xpaclri`, which knows the size of the address space and changes only
        // x30. A processor without pointer authentication skips it.
        unsafe {
            asm!("hint #7", inout("x30") address, options(pure, nomem, nostack, preserves_flags))
        };
        address
    }
}
