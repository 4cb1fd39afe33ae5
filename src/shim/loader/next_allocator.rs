//! The allocator that the program would have had without the shim: glibc's, unless another library
//! comes between.

use core::ffi::{CStr, c_int};
use core::ops::ControlFlow;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

use once_cell::race::OnceBool;

use super::function::{Function, functions};
use super::{elf, search_order};

functions! {
    pub MALLOC = c"malloc"(usize) -> *mut u8;
    pub CALLOC = c"calloc"(usize, usize) -> *mut u8;
    pub REALLOC = c"realloc"(*mut u8, usize) -> *mut u8;
    pub FREE = c"free"(*mut u8);
    pub USABLE_SIZE = c"malloc_usable_size"(*mut u8) -> usize;
    pub MEMALIGN = c"memalign"(usize, usize) -> *mut u8;
    pub ALIGNED_ALLOC = c"aligned_alloc"(usize, usize) -> *mut u8;
    pub POSIX_MEMALIGN = c"posix_memalign"(*mut *mut u8, usize, usize) -> c_int;
}

static INTERPOSED: OnceBool = OnceBool::new();
static MEASURABLE: OnceBool = OnceBool::new();

/// Whether another allocator, or a wrapper of one, stands between the shim and glibc.
///
/// The first call looks up all that allocation needs, so it comes before `repoint` changes libc's table.
pub fn is_interposed() -> bool {
    INTERPOSED.get_or_init(|| {
        let interposed = MALLOC.is_interposed()
            | CALLOC.is_interposed()
            | REALLOC.is_interposed()
            | FREE.is_interposed()
            | MEMALIGN.is_interposed()
            | ALIGNED_ALLOC.is_interposed()
            | POSIX_MEMALIGN.is_interposed();
        let _ = MEASURABLE.set(USABLE_SIZE.is_interposed() || !interposed);
        interposed
    })
}

/// Before version 2.34, glibc has a hook set until its first `malloc`, and with a hook its `calloc`
/// writes every byte. mimalloc is about to take the call that would have cleared it.
pub fn spend_first_call_hook() {
    // SAFETY: the look-up only yields an address, and this variable is a pointer.
    static HOOK: Function<&AtomicUsize> = unsafe { Function::new(c"__malloc_hook") };
    if HOOK.glibc().is_some_and(|hook| hook.load(Relaxed) != 0)
        && let Some((malloc, free)) = MALLOC.glibc().zip(FREE.glibc())
    {
        // SAFETY: the block goes straight back.
        unsafe { free(malloc(1)) };
    }
}

/// Whether `malloc_usable_size` can be trusted with the blocks that `malloc` returns.
pub fn is_measurable() -> bool {
    MEASURABLE.get() == Some(true)
}

/// Whether blocks from `malloc` can reach the next allocator by a way that bypasses the shim.
pub fn has_bypass() -> bool {
    const OWN_FUNCTIONS: [&CStr; 12] = [
        c"dallocx",
        c"sdallocx",
        c"rallocx",
        c"xallocx",
        c"sallocx",
        c"tc_free",
        c"tc_free_sized",
        c"tc_realloc",
        c"tc_malloc_size",
        c"mi_free",
        c"mi_realloc",
        c"mi_usable_size",
    ];
    if !is_interposed() {
        return false;
    }
    let mut tables = search_order::behind_shim()
        .filter(|object| !search_order::is_glibc(object))
        .filter_map(|object| object.symbols());
    let Some(allocator) = tables.find(|symbols| symbols.find(c"free").is_some()) else {
        return false;
    };
    // glibc builds this on `realloc`, but an allocator's own version need not.
    let mut found = allocator.find(c"reallocarray").is_some();
    elf::each_object(|object| {
        let is_own = |name: &CStr| OWN_FUNCTIONS.contains(&name) && allocator.find(name).is_some();
        found = found || object.symbols().is_some_and(|symbols| symbols.imports().any(is_own));
        ControlFlow::Continue(())
    });
    found
}

/// Whether the program or an earlier library defines `malloc`, so that calls need not reach ours.
pub fn is_shadowed() -> bool {
    let mut shadowed = false;
    elf::each_object(|object| {
        if object.symbols().is_some_and(|symbols| symbols.find(c"malloc").is_some()) {
            shadowed = !object.is_shim();
            return ControlFlow::Break(());
        }
        ControlFlow::Continue(())
    });
    shadowed
}
