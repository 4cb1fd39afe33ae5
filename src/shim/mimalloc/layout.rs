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
    /// The largest block in a page of one slice.
    SLICE_BLOCK_BYTES = 10 << 10, "MI_SMALL_MAX_OBJ_SIZE";
    /// The largest block that shares its page with others.
    SHARED_BLOCK_BYTES = 80 << 10, "MI_LARGE_MAX_OBJ_SIZE";
    SLICE_BYTES = 64 << 10, "MI_ARENA_SLICE_SIZE";
    /// A page of shared blocks that are larger than those.
    MEDIUM_PAGE_BYTES = 512 << 10, "MI_MEDIUM_PAGE_SIZE";
    /// An arena's chunks each hold pages of one size.
    CHUNK_BYTES = 32 << 20, "MI_ARENA_CHUNK_SIZE";
    /// Each aligned area starts with a page record for each of its slices.
    AREA_BYTES = 256 << 20, "MI_PAGE_META_ALIGNMENT";
    PAGE_RECORD_BYTES = 128, "sizeof(mi_page_t)";
    INTERIOR_POINTERS_FLAG = 2, "MI_PAGE_HAS_INTERIOR_POINTERS";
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
    /// Zero unless the page is committed piece by piece.
    PAGE_COMMITTED = 60, "offsetof(mi_page_t, slice_pcommitted)";
    PAGE_RETIRED = 62, "offsetof(mi_page_t, retire_expire)";
    PAGE_FREE_IS_ZERO = 63, "offsetof(mi_page_t, free_is_zero)";
    /// Its lowest bit says that a thread has the right to change the page.
    PAGE_REMOTE_FREE = 64, "offsetof(mi_page_t, xthread_free)";
    PAGE_THREAD_HEAP = 72, "offsetof(mi_page_t, theap)";
    PAGE_PREVIOUS = 96, "offsetof(mi_page_t, prev)";
    PAGE_MEMORY = 104, "offsetof(mi_page_t, memid)";
    PAGE_SLICE_COUNT = 116, "offsetof(mi_page_t, memid.mem.arena.slice_count)";
    PAGE_MEMORY_KIND = 120, "offsetof(mi_page_t, memid.memkind)";
    PAGE_WAS_ZERO = 126, "offsetof(mi_page_t, memid.initially_zero)";
    MEMORY_IN_ARENA = 4, "MI_MEM_ARENA";

    THREAD_PAGES = 0, "offsetof(mi_theap_t, pages_free_direct)";
    /// Null in the static heaps of threads that have none of their own.
    THREAD_HEAP_PARENT = 1040, "offsetof(mi_theap_t, heap)";
    THREAD_PAGE_COUNT = 1424, "offsetof(mi_theap_t, page_count)";
    /// A queue of pages for each size class.
    THREAD_QUEUES = 1520, "offsetof(mi_theap_t, pages)";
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
    QUEUE_BYTES = 24, "sizeof(mi_page_queue_t)";
    QUEUE_LAST = 8, "offsetof(mi_page_queue_t, last)";
    QUEUE_LENGTH = 16, "offsetof(mi_page_queue_t, count)";
    SIZE_CLASSES = 57, "MI_ARENA_BIN_COUNT";

    /// This and `PROCESS_HEAP_LESS_MUTEX` each follow a mutex, whose size depends on the processor.
    HEAP_PROFILERS_LESS_MUTEX = 112, "offsetof(mi_heap_t, profilers) - sizeof(pthread_mutex_t)";
    PROFILER_BYTES = 96, "sizeof(mi_profiler_t)";
    PROFILER_ON_PAGE = 80, "offsetof(mi_profiler_t, on_page)";
    PAGE_ACQUIRED = 1, "MI_ON_PAGE_ACQUIRE";
    PAGE_RELEASED = 2, "MI_ON_PAGE_RELEASE";

    ARENA_START = 40, "offsetof(mi_arena_t, start)";
    ARENA_SLICE_COUNT = 48, "offsetof(mi_arena_t, slice_count)";
    ARENA_FREE_SLICES = 128, "offsetof(mi_arena_t, slices_free)";
    ARENA_DIRTY_SLICES = 144, "offsetof(mi_arena_t, slices_dirty)";
    ARENA_PURGE_SLICES = 152, "offsetof(mi_arena_t, slices_purge)";
    /// A bitmap for each size class.
    ARENA_ADOPTABLE_PAGES = 176, "offsetof(mi_arena_t, pages_main.pages_abandoned)";
    PROCESS_ARENA_COUNT = 24, "offsetof(mi_subproc_t, arena_count)";
    PROCESS_ARENAS = 32, "offsetof(mi_subproc_t, arenas)";
    PROCESS_HEAP_LESS_MUTEX = 1336, "offsetof(mi_subproc_t, heap_main) - sizeof(pthread_mutex_t)";
    FREE_BITMAP_BITS = 448, "offsetof(mi_bbitmap_t, chunks)";
    DIRTY_BITMAP_BITS = 128, "offsetof(mi_bitmap_t, chunks)";

    /// No build option may change what the fast paths do.
    HARDENING = 0, "MI_SECURE + MI_PADDING + MI_DEBUG + MI_SAMPLE + MI_PAGE_META_ALIGNED_OFFSET";
    RECORD_STRIDE = 1, "MI_PAGE_META_IDX_MUL";
}

const _: () = assert!(HARDENING == 0 && RECORD_STRIDE == 1);
