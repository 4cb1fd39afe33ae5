// mimalloc, compiled together with the few functions that need its private ones. The compiler thus
// checks every such call, and the shim declares only what is defined here.
//
// mimalloc takes the memory for its pages from the shim, one slice at a time. Its arenas only hold
// its records and its lists of abandoned pages. docs/internals/contributing.md says how to upgrade.

#include <stdbool.h>
#include <stddef.h>

static bool free_in_adopted_page(void *heap, void *page, void *first, size_t count);

#include "static.c" // All of mimalloc, with supply.h and runs.h put in by src/build/adapter.rs.

_Static_assert(sizeof(mi_theap_t) <= MI_SMALL_MAX_OBJ_SIZE && sizeof(mi_tld_t) <= MI_SMALL_MAX_OBJ_SIZE,
               "a thread's records fit a page of one slice");

// This and mishim_give_slice are in src/shim/entry/linux/mimalloc_hooks.rs.
void *mishim_take_slice(bool *is_zero);

static mi_arena_t *arena_of(const void *address, size_t *slice) {
    mi_subproc_t *process = _mi_subproc_main();
    for (size_t index = mi_arenas_get_count(process); index--;) {
        mi_arena_t *arena = mi_arena_from_index(process, index);
        if (!arena) continue;
        *slice = (mi_addr(address) - mi_addr(mi_arena_start(arena))) / MI_ARENA_SLICE_SIZE;
        if (*slice < arena->slice_count) return arena;
    }
    return NULL;
}

static void *supply_slices(size_t count, mi_memid_t *memid) {
    bool is_zero = false;
    void *start = count == 1 ? mishim_take_slice(&is_zero) : NULL;
    size_t slice = 0;
    mi_arena_t *arena = start ? arena_of(start, &slice) : NULL;
    if (!arena) return NULL;
    *memid = mi_memid_create_arena(arena, slice, 1);
    memid->initially_committed = true;
    memid->initially_zero = is_zero;
    return start;
}

// After the public mi_process_init alone, mimalloc believes that it is still being loaded.
void mishim_mi_start(void) { _mi_auto_process_init(); }

// For a thread whose storage the loader has not filled in.
void mishim_mi_begin_bare_thread(void) {
    __mi_theap_default = MI_THEAP_LOCAL_INIT;
    __mi_theap_cached = MI_THEAP_LOCAL_INIT;
}

// Returns the length of the records at the start of the area, or zero. Only that much need be
// mapped. Arenas double, since each has bitmaps for its whole length.
size_t mishim_mi_open_area(void *area, size_t length_before) {
    const size_t least = MI_PAGE_META_ALIGNMENT, most = 32 * least;
    size_t slice = 0, length = mi_min(mi_max(length_before, least), most);
    if (arena_of(area, &slice)) return _mi_size_of_slices(mi_arena_page_meta_aligned_slice_count());
    mi_manage_os_memory_ex(area, length, true, false, true, -1, false, NULL);
    mi_arena_t *arena = arena_of(area, &slice);
    return arena ? _mi_size_of_slices(mi_arena_info_slices(arena)) : 0;
}

// A heap whose pages every thread takes for another's. They have its address as their owner.
mi_theap_t *mishim_mi_create_ownerless_heap(void) {
    mi_memid_t memid;
    mi_tld_t *nobody = _mi_meta_zalloc(_mi_subproc_main(), sizeof *nobody, &memid);
    if (!nobody) return NULL;
    *nobody = (mi_tld_t){.subproc = _mi_subproc_main(), .memid = memid, .numa_node = -1};
    nobody->thread_id = mi_addr(nobody);
    nobody->fork_epoch = _mi_fork_epoch();
    mi_lock_init(&nobody->theaps_lock);
    mi_theap_t *heap = _mi_theap_create(mi_heap_main(), nobody);
    nobody->thread_id = mi_addr(heap);
    return heap;
}

// mimalloc's slow path, with its housekeeping. It would also tidy a page as it turns to the second
// list, which the shim seldom fills: end its retirement, and keep its counts from overflowing.
void *mishim_mi_allocate(mi_theap_t *heap, size_t size) {
    mi_page_t *first = mi_page_queue(heap, size)->first;
    if (first) {
        first->retire_expire = 0;
        _mi_page_update_sample_countdown(first);
    }
    return _mi_malloc_generic(heap, size, mi_singleton_align_none(false, false), NULL);
}

// A new page goes first in its queue, and an adopted one last.
void mishim_mi_add_page(mi_theap_t *heap, size_t class) { _mi_page_fresh(heap, &heap->pages[class]); }

void mishim_mi_set_adoption(mi_theap_t *heap, bool adopts) { heap->allow_page_reclaim = adopts; }

// A heap may have adopted a page since it began a batch for it. If the batch went on the list for
// other threads' frees, the page would never be seen to be empty. The build script puts the call in.
static bool free_in_adopted_page(void *heap, void *page, void *first, size_t count) {
    const mi_tld_t *thread = mi_theap_tld(heap);
    // After a double free, mimalloc reports the count.
    if (!thread || mi_page_thread_id(page) != thread->thread_id || count > mi_page_used(page)) return false;
    for (mi_block_t *block = mi_block_next(page, first), *next; --count; block = next) {
        next = mi_block_next(page, block);
        mi_free_block_local(page, block, false, true, false);
    }
    // The latest goes last, so that a second free of it is still noticed.
    mi_free_block_local(page, first, false, true, false);
    return true;
}

void mishim_mi_complete_batches(mi_theap_t *heap) { _mi_theap_free_batch_collect(heap); }

// Completes a heap's batched frees, and gives up at most `most` pages: empty ones to the shim, and
// the rest to whichever thread next needs their size. mimalloc does the same when a thread ends.
size_t mishim_mi_shed(mi_theap_t *heap, size_t kept_of_each_size, size_t most) {
    size_t count = 0;
    _mi_theap_free_batch_collect(heap);
    for (size_t class = MI_ARENA_BIN_COUNT; class--;) {
        mi_page_queue_t *queue = &heap->pages[class];
        for (; queue->count > kept_of_each_size && count < most; count++) {
            queue->last->retire_expire = 0; // An adopter would take it for one that is listed as empty.
            _mi_page_abandon(queue->last, queue, false);
        }
    }
    return count;
}

// Unlike mi_free, this gives the calling thread no heap.
void mishim_mi_free_unbatched(mi_page_t *page, void *block) { mi_free_block_mt_publish(page, block, block, true); }

void mishim_mi_free_empty_pages(mi_theap_t *heap) { _mi_theap_collect_retired(heap, true); }

// Frees the pages that held the records of threads which have ended. mimalloc would look at them
// only when it next ran short of records. Returns false if another thread is using them.
bool mishim_mi_free_unused_records(void) {
    mi_subproc_t *process = _mi_subproc_main();
    if (!mi_lock_try_acquire(&process->theap_meta_lock)) return false;
    for (size_t class = 0; class <= MI_BIN_FULL; class++) {
        mi_page_queue_t *queue = &process->theap_meta->pages[class];
        for (mi_page_t *page = queue->first, *next; page; page = next) {
            next = page->next;
            _mi_page_free_collect(page, false);
            if (mi_page_all_free(page)) _mi_page_free(page, queue);
        }
    }
    mi_lock_release(&process->theap_meta_lock);
    return true;
}

static mi_bitmap_t *list_for(mi_page_t *page, const void *start, size_t *slice) {
    mi_arena_t *arena = arena_of(start, slice);
    size_t class = _mi_bin(mi_atomic_load_relaxed(&page->block_size));
    return arena && class < MI_ARENA_BIN_COUNT ? arena->pages_main.pages_abandoned[class] : NULL;
}

// Takes a page that any thread may adopt, unless one is working on it. It may not even be alive:
// whoever frees a listed page waits for its bit, so it stays alive only while we keep that clear.
bool mishim_mi_claim_listed(mi_page_t *page, const void *start) {
    size_t slice = 0;
    mi_bitmap_t *list = list_for(page, start, &slice);
    // A list is set up before any of its bits is set.
    if (!list) return false;
    mi_bfield_t bits = mi_atomic_load_acquire(&list->chunks[slice / MI_BCHUNK_BITS].bfields[slice % MI_BCHUNK_BITS / MI_BFIELD_BITS]);
    if (!(bits >> slice % MI_BFIELD_BITS & 1) || !mi_bitmap_clearN(list, slice, 1)) return false;
    bool is_claimed = mi_page_claim_ownership(page);
    mi_bitmap_set(list, slice);
    return is_claimed;
}

// Ends a claim as a free into the page would.
void mishim_mi_unclaim(mi_page_t *page) {
    if (mi_page_all_free(page)) {
        _mi_arenas_page_unabandon(page, NULL);
        _mi_arenas_page_free(page, NULL);
    } else if (!_mi_arenas_page_try_reabandon_to_mapped(page)) {
        _mi_abandoned_page_unown(page, NULL);
    }
}

void mishim_mi_collect(mi_page_t *page) { _mi_page_free_collect(page, false); }

// A thread unlists a page before it claims it, and a fork may have lost the thread in between.
void mishim_mi_list_again(mi_page_t *page, const void *start) {
    size_t slice = 0;
    mi_bitmap_t *list = list_for(page, start, &slice);
    if (list) mi_bitmap_set(list, slice);
}
