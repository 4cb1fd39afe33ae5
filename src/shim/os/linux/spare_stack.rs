//! Running a function that needs more stack than the calling thread is sure to have.

use core::arch::asm;

use super::{signals, sys};

const BYTES: usize = 256 << 10;

/// Signals wait meanwhile: a garbage collector's handler would scan the wrong stack.
pub fn run<F: FnMut()>(mut work: F) -> sys::Result<()> {
    extern "C" fn call<F: FnMut()>(work: &mut F) {
        work();
    }
    let base = sys::map(0, BYTES, sys::READ_WRITE, sys::ANONYMOUS)?;
    let (call, top) = (call::<F> as extern "C" fn(&mut F), base + BYTES);
    // SAFETY: the new stack is aligned and ours. The old pointer waits in a register that the call
    // preserves, and nothing unwinds.
    signals::blocked_during(|| unsafe {
        #[cfg(target_arch = "x86_64")]
        asm!("mov r12, rsp", "mov rsp, rdx", "call rsi", "mov rsp, r12",
            in("rdi") &raw mut work, in("rsi") call, in("rdx") top, out("r12") _, clobber_abi("C"));
        #[cfg(target_arch = "aarch64")]
        asm!("mov x20, sp", "mov sp, x2", "blr x1", "mov sp, x20",
            in("x0") &raw mut work, in("x1") call, in("x2") top, out("x20") _, clobber_abi("C"));
    });
    // SAFETY: the call has returned.
    unsafe { sys::unmap(base, BYTES) }
}
