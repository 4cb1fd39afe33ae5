//! Calls that start a child in the caller's own memory. They pass through unchanged, once the shim
//! has noted whose memory that is.

use core::arch::naked_asm;
use core::ffi::{c_int, c_void};

use super::missing::missing;
use crate::shim::loader::function::functions;
use crate::shim::os;

functions! {
    VFORK = c"vfork"() -> c_int;
    CLONE = c"clone"(*mut c_void, *mut c_void, c_int, *mut c_void, ...) -> c_int;
}

/// Returns the function to go on to.
extern "C" fn prepare_vfork() -> unsafe extern "C" fn() -> c_int {
    extern "C" fn fail() -> c_int {
        missing() as c_int
    }
    os::vfork::prepare();
    VFORK.next().unwrap_or(fail)
}

/// It must jump to glibc's, since the child would overwrite a frame that the parent returns through.
#[unsafe(naked)]
#[unsafe(no_mangle)]
unsafe extern "C" fn vfork() -> c_int {
    #[cfg(target_arch = "x86_64")]
    naked_asm!(
        ".cfi_startproc",
        "endbr64",
        "push rax",
        ".cfi_adjust_cfa_offset 8",
        "call {}",
        "pop rcx",
        ".cfi_adjust_cfa_offset -8",
        "jmp rax",
        ".cfi_endproc",
        sym prepare_vfork,
    );
    // The hint is `bti c`, and a jump through x16 may land on another.
    #[cfg(target_arch = "aarch64")]
    naked_asm!(
        ".cfi_startproc",
        "hint 34",
        "str x30, [sp, -16]!",
        ".cfi_def_cfa_offset 16",
        ".cfi_offset 30, -16",
        "bl {}",
        "ldr x30, [sp], 16",
        ".cfi_def_cfa_offset 0",
        ".cfi_restore 30",
        "mov x16, x0",
        "br x16",
        ".cfi_endproc",
        sym prepare_vfork,
    );
}

pub fn before_clone(flags: c_int) {
    if flags & (libc::CLONE_VM | libc::CLONE_THREAD) == libc::CLONE_VM {
        os::vfork::prepare();
        if flags & libc::CLONE_VFORK == 0 {
            os::sandbox::note_concurrent_child();
        }
    }
}

/// The last three arguments are variadic, which makes no difference for pointers.
#[unsafe(no_mangle)]
unsafe extern "C" fn clone(
    work: *mut c_void,
    stack: *mut c_void,
    flags: c_int,
    argument: *mut c_void,
    parent_id: *mut c_void,
    storage: *mut c_void,
    child_id: *mut c_void,
) -> c_int {
    let Some(clone) = CLONE.next() else { return missing() as c_int };
    before_clone(flags);
    // SAFETY: passed on to the caller.
    unsafe { clone(work, stack, flags, argument, parent_id, storage, child_id) }
}
