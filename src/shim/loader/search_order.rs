//! The objects that the loader searches after the shim, up to glibc.
//!
//! They are noted once, because asking the loader takes a lock that another thread may hold for
//! good: one that is parked in a callback, or was lost in a fork. Objects loaded at start-up, as
//! these are, never go away.

use core::num::NonZeroUsize;
use core::ops::ControlFlow;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

use once_cell::race::OnceNonZeroUsize;

use super::elf::{self, Object};

/// The bias, the address of the segment table and its length. Threads that race write the same.
#[unsafe(link_section = ".bss.tables")]
static NOTED: [[AtomicUsize; 3]; 512] = [const { [const { AtomicUsize::new(0) }; 3] }; _];
static COUNT: OnceNonZeroUsize = OnceNonZeroUsize::new();

/// The last one is glibc. They have no paths.
pub fn behind_shim() -> impl DoubleEndedIterator<Item = Object<'static>> {
    let count = COUNT.get_or_try_init(|| NonZeroUsize::new(note()).ok_or(()));
    NOTED.iter().take(count.map_or(0, NonZeroUsize::get)).map(|entry| {
        let [bias, table, length] = entry.each_ref().map(|word| word.load(Relaxed));
        // SAFETY: `note` took these from an object that stays loaded.
        let segments = unsafe { core::slice::from_raw_parts(table as *const _, length) };
        Object { bias, path: c"", segments }
    })
}

pub fn glibc() -> Option<Object<'static>> {
    behind_shim().next_back()
}

/// Returns how many there are.
#[cold]
fn note() -> usize {
    let (mut count, mut past_shim) = (0, false);
    elf::each_object(|object| {
        let is_last = is_glibc(&object);
        if (is_last || (past_shim && count + 1 < NOTED.len()))
            && let Some(entry) = NOTED.get(count)
        {
            let words = [object.bias, object.segments.as_ptr() as usize, object.segments.len()];
            entry.iter().zip(words).for_each(|(slot, word)| slot.store(word, Relaxed));
            count += 1;
        }
        past_shim |= object.is_shim();
        if is_last { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    });
    count
}

pub fn is_glibc(object: &Object) -> bool {
    object.symbols().is_some_and(|symbols| symbols.library_name() == Some(c"libc.so.6"))
}

pub fn is_malloc_debug(object: &Object) -> bool {
    object.symbols().is_some_and(|it| it.library_name() == Some(c"libc_malloc_debug.so.0"))
}
