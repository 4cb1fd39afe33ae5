//! What the shim relies on in mimalloc 3.7.3's private structures.
//!
//! The build script turns each line into a C assertion against mimalloc's headers, so a build in
//! which one is false fails.

macro_rules! facts {
    ($($(#[$doc:meta])* $name:ident = $value:expr, $in_c:literal;)*) => {
        $($(#[$doc])* pub const $name: usize = $value;)*

        #[allow(dead_code, reason = "read by the build script")]
        pub const FACTS: &[(&str, usize)] = &[$(($in_c, $name)),*];
    };
}

facts! {
    /// The largest block that a thread finds through its table of pages.
    SMALL_BYTES = 1024, "MI_SMALL_SIZE_MAX";
    SLICE_BYTES = 64 << 10, "MI_ARENA_SLICE_SIZE";
    /// Each aligned area starts with a page record for each of its slices.
    AREA_BYTES = 256 << 20, "MI_PAGE_META_ALIGNMENT";
    PAGE_RECORD_BYTES = 128, "sizeof(mi_page_t)";
    OWNER_FLAGS = 3, "MI_PAGE_FLAG_MASK";
    OWNER_ADOPTABLE = 4, "MI_THREAD_ID_ABANDONED_MAPPED";
    OWNER_DETACHED = 8, "MI_THREAD_ID_DETACHED";

    PAGE_OWNER = 0, "offsetof(mi_page_t, xthread_id)";
    PAGE_START = 8, "offsetof(mi_page_t, page_start)";
    PAGE_FREE = 16, "offsetof(mi_page_t, free)";
    PAGE_LOCAL_FREE = 24, "offsetof(mi_page_t, local_free)";
    PAGE_BLOCK_SIZE = 32, "offsetof(mi_page_t, block_size)";
    PAGE_COUNTS = 40, "offsetof(mi_page_t, xused)";
    PAGE_FIRST = 48, "offsetof(mi_page_t, self)";
    PAGE_CAPACITY = 56, "offsetof(mi_page_t, capacity)";
    PAGE_RESERVED = 58, "offsetof(mi_page_t, reserved)";
    PAGE_RETIRED = 62, "offsetof(mi_page_t, retire_expire)";
    /// Its lowest bit says that a thread has the right to change the page.
    PAGE_REMOTE_FREE = 64, "offsetof(mi_page_t, xthread_free)";
    PAGE_THREAD_HEAP = 72, "offsetof(mi_page_t, theap)";

    THREAD_PAGES = 0, "offsetof(mi_theap_t, pages_free_direct)";
    /// Null in the static heaps of threads that have none of their own.
    THREAD_HEAP_PARENT = 1040, "offsetof(mi_theap_t, heap)";
    THREAD_PAGE_COUNT = 1424, "offsetof(mi_theap_t, page_count)";
    THREAD_CALLS_UNCOLLECTED = 1480, "offsetof(mi_theap_t, generic_collect_count)";
    /// A queue of pages for each size class.
    THREAD_QUEUES = 1520, "offsetof(mi_theap_t, pages) + offsetof(mi_page_queue_t, first)";
    QUEUE_BYTES = 24, "sizeof(mi_page_queue_t)";
    /// It has 32 bits.
    QUEUE_LENGTH = 16, "offsetof(mi_page_queue_t, count)";
    THREAD_BATCHED_BYTES = 3496, "offsetof(mi_theap_t, free_batch.batched_total)";
    THREAD_BATCH_IS_ENABLED = 3504, "offsetof(mi_theap_t, free_batch.enabled)";
    THREAD_BATCHES = 3512, "offsetof(mi_theap_t, free_batch.entries)";
    BATCH_COUNT = 64, "MI_FREE_BATCH_COUNT";
    MOST_BATCHED_BYTES = 256 << 10, "MI_FREE_BATCH_BYTES";
    /// A page, the first and last of its blocks, and their count.
    BATCH_BYTES = 32, "sizeof(mi_free_batch_entry_t)";
    BATCH_HEAD = 8, "offsetof(mi_free_batch_entry_t, head)";
    BATCH_TAIL = 16, "offsetof(mi_free_batch_entry_t, tail)";
    BATCH_LENGTH = 24, "offsetof(mi_free_batch_entry_t, count)";

    /// No build option may change what the fast paths do.
    HARDENING = 0, "MI_SECURE + MI_PADDING + MI_DEBUG + MI_SAMPLE + MI_PAGE_META_ALIGNED_OFFSET";
    RECORD_STRIDE = 1, "MI_PAGE_META_IDX_MUL";
}

const _: () = assert!(HARDENING == 0 && RECORD_STRIDE == 1);
