//! glibc's checks and tracing of the heap, which see only the blocks that glibc serves.

use core::ops::ControlFlow;

use super::{bindings, elf, repoint, search_order};
use crate::shim::os::environment::Environment;

/// Whether their library is loaded, before the shim or behind it. Until glibc 2.34 they were in
/// libc itself, with its hooks, and variables switched them on.
pub fn is_wanted(environment: Environment) -> bool {
    let mut is_loaded = false;
    elf::each_object(|object| {
        is_loaded = search_order::is_malloc_debug(&object);
        if is_loaded || search_order::is_glibc(&object) {
            return ControlFlow::Break(());
        }
        ControlFlow::Continue(())
    });
    let hook = || search_order::glibc()?.symbols()?.find(c"__malloc_hook");
    let is_set = |name| environment.file_variable(name).is_some_and(|it| !matches!(it, b"" | b"0"));
    is_loaded || hook().is_some() && (is_set("MALLOC_CHECK_") || is_set("MALLOC_TRACE"))
}

/// If that library comes right behind the shim, sends calls straight to it, since `mtrace` records
/// the address that each came from.
///
/// # Safety
/// The loader has finished relocating. If that library is loaded, mimalloc never starts.
pub unsafe fn step_aside() {
    let mut tables = search_order::behind_shim().filter_map(|object| object.symbols());
    let next = tables.find(|symbols| symbols.search(c"malloc", |_| true).is_some());
    let Some(library) = next.filter(|it| search_order::is_malloc_debug(&it.object)) else { return };
    let names = [
        c"malloc",
        c"calloc",
        c"realloc",
        c"free",
        c"memalign",
        c"aligned_alloc",
        c"posix_memalign",
        c"valloc",
        c"pvalloc",
    ];
    elf::each_object(|shim| {
        let Some(own) = shim.symbols().filter(|_| shim.is_shim()) else {
            return ControlFlow::Continue(());
        };
        let ours = |name| own.function(name).unwrap_or(usize::MAX);
        let theirs = |name| library.function_in_any_version(name).unwrap_or(ours(name));
        // SAFETY: passed on to the caller. Each of ours would only pass its call on.
        unsafe { bindings::replace(&names.map(|name| (ours(name), theirs(name)))) };
        repoint::symbols_of(&shim, names.map(|name| (name, theirs(name))));
        ControlFlow::Break(())
    });
}
