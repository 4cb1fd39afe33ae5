//! The table from which dyld learns what to interpose, and libSystem's side of each entry.

use core::ffi::c_int;
use core::ptr::null_mut;

use super::functions::{self, System};
use crate::shim::os::sys;
use crate::shim::zone::Zone;
use crate::shim::zone::heap::Request;
use crate::shim::zone::macos::host::Darwin;
use crate::shim::zone::macos::{gate, self_check};

/// Each tuple is our function and then the one that it replaces. This is assembly because stable
/// Rust has no weak imports, and dyld skips a tuple only if its missing target is weak.
macro_rules! interpose {
    ($import:literal: $($theirs:ident => $ours:ident,)*) => {$(
        core::arch::global_asm!(
            concat!($import, " _", stringify!($theirs)),
            ".section __DATA,__interpose,regular,no_dead_strip",
            ".p2align 3",
            concat!("_mishim_tuple_", stringify!($theirs), ":"),
            concat!(".quad {}, _", stringify!($theirs)),
            ".text",
            sym functions::$ours::<Darwin>,
        );
    )*};
}

interpose! { ".globl":
    malloc => malloc,
    calloc => calloc,
    realloc => realloc,
    reallocf => reallocf,
    free => free,
    vfree => free,
    valloc => valloc,
    posix_memalign => posix_memalign,
    aligned_alloc => aligned_alloc,
    malloc_size => size,
    malloc_good_size => good_size,
    malloc_zone_free => zone_free,
    malloc_zone_realloc => zone_realloc,
    malloc_zone_batch_free => zone_batch_free,
}

// macOS 14 added these. Once one is interposed, libmalloc forwards none to the functions above, so
// all must be. Each only adds a type as its last argument, in a register that ours never read.
interpose! { ".weak_reference":
    malloc_type_malloc => malloc,
    malloc_type_calloc => calloc,
    malloc_type_realloc => realloc,
    malloc_type_free => free,
    malloc_type_valloc => valloc,
    malloc_type_aligned_alloc => aligned_alloc,
    malloc_type_posix_memalign => posix_memalign,
    malloc_type_zone_free => zone_free,
    malloc_type_zone_realloc => zone_realloc,
}

unsafe extern "C" {
    safe fn malloc_size(address: *mut u8) -> usize;
    safe fn malloc_good_size(size: usize) -> usize;
    fn malloc_zone_free(zone: *mut Zone, block: *mut u8);
    fn malloc_zone_realloc(zone: *mut Zone, block: *mut u8, size: usize) -> *mut u8;
}

impl System for Darwin {
    #[inline(always)]
    fn is_replaced() -> bool {
        gate::is_open()
    }

    fn allocate(size: usize, request: Request) -> *mut u8 {
        self_check::note_interposed_call();
        let mut block = null_mut();
        // SAFETY: these accept any size and alignment, and `block` is writable.
        unsafe {
            match request {
                Request::Plain => block = libc::malloc(size),
                Request::Zeroed => block = libc::calloc(1, size),
                Request::Aligned(alignment) => {
                    _ = libc::posix_memalign(&mut block, alignment, size)
                }
            }
        }
        block.cast()
    }

    fn size(address: *mut u8) -> usize {
        malloc_size(address)
    }

    fn good_size(size: usize) -> usize {
        malloc_good_size(size)
    }

    unsafe fn zone_free(zone: *mut Zone, block: *mut u8) {
        // SAFETY: passed on to the caller.
        unsafe { malloc_zone_free(zone, block) }
    }

    unsafe fn zone_reallocate(zone: *mut Zone, block: *mut u8, size: usize) -> *mut u8 {
        // SAFETY: passed on to the caller.
        unsafe { malloc_zone_realloc(zone, block, size) }
    }

    fn set_errno(code: c_int) {
        sys::errno().set(code);
    }
}
