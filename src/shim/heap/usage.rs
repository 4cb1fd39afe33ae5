//! What `mallinfo2` reports: the figures of the system allocator, plus the shim's own.

use core::ffi::c_int;

use crate::shim::loader::function::functions;
use crate::shim::loader::next_allocator;
use crate::shim::memory::{kept_block, pools, slices};

/// `mallinfo` with `int` fields, and `mallinfo2` with `size_t` ones.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Usage<T> {
    /// `arena`: held from the system, apart from blocks with mappings of their own.
    pub held: T,
    /// `ordblks`
    pub free_chunks: T,
    free_fast_chunks: T,
    /// `hblks`
    pub mapped_blocks: T,
    /// `hblkhd`
    pub mapped: T,
    unused: T,
    free_fast: T,
    /// `uordblks`
    pub in_use: T,
    /// `fordblks`
    pub free: T,
    /// `keepcost`: what `malloc_trim` could give back.
    releasable: T,
}

impl<T: Copy> Usage<T> {
    fn map<U>(self, convert: impl Fn(T) -> U) -> Usage<U> {
        Usage {
            held: convert(self.held),
            free_chunks: convert(self.free_chunks),
            free_fast_chunks: convert(self.free_fast_chunks),
            mapped_blocks: convert(self.mapped_blocks),
            mapped: convert(self.mapped),
            unused: convert(self.unused),
            free_fast: convert(self.free_fast),
            in_use: convert(self.in_use),
            free: convert(self.free),
            releasable: convert(self.releasable),
        }
    }
}

functions! {
    MALLINFO = c"mallinfo"() -> Usage<c_int>;
    MALLINFO2 = c"mallinfo2"() -> Usage<usize>;
}

/// Has glibc set up its heap, which it does without a lock: it counts on the first allocation
/// coming before the second thread, and mimalloc is about to take those allocations.
/// Returns the bytes that are live in it.
pub fn initialize_glibc() -> usize {
    // SAFETY: it has no preconditions.
    let usage = MALLINFO.glibc().map(|mallinfo| unsafe { mallinfo() }).unwrap_or_default();
    next_allocator::spend_first_call_hook();
    usage.in_use.wrapping_add(usage.mapped) as u32 as usize
}

impl Usage<usize> {
    pub fn of_system() -> Self {
        // glibc would count it as in use.
        kept_block::release();
        // SAFETY: neither has preconditions. glibc has had the second only since 2.33.
        unsafe {
            let narrow =
                || MALLINFO.next().map(|mallinfo| mallinfo().map(|field| field as u32 as usize));
            MALLINFO2.next().map(|mallinfo2| mallinfo2()).or_else(narrow).unwrap_or_default()
        }
    }

    pub fn of_own_heap() -> Self {
        let [held, in_spans, idle] = pools::usage();
        let in_use = in_spans + slices::live_bytes();
        let held = held.max(in_use + idle);
        Self { held, in_use, free: held - in_use, releasable: idle, ..Self::default() }
    }

    pub fn plus(self, own: Self) -> Self {
        Self {
            held: self.held + own.held,
            in_use: self.in_use + own.in_use,
            free: self.free + own.free,
            releasable: self.releasable + own.releasable,
            ..self
        }
    }

    /// Wraps around, as glibc's does.
    pub fn narrowed(self) -> Usage<c_int> {
        self.map(|field| field as c_int)
    }
}
