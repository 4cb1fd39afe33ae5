// A thread takes an abandoned page off its list before it claims the page, and a fork may lose the
// thread in between. Whoever then frees the page would wait for it to be listed again, for ever.
// This is for macOS. On Linux the page manager does the same, since it keeps the list of pages there.

#include "mimalloc.h"
#include "mimalloc/alloc/page.h"
#include "mimalloc/heap/subproc.h"
#include "arena/arena.h"
#include "arena/arena-page.h"
#include "arena/bitmap.h"

static bool list_again(size_t slice, size_t count, mi_arena_t *arena, void *unused) {
    mi_page_t *page = mi_arena_page_at_slice(arena, slice);
    if (!page || !mi_page_is_abandoned_mapped(page) || mi_page_is_owned(page)) return true;
    size_t class = _mi_bin(mi_page_block_size(page));
    mi_bitmap_t *list = class < MI_ARENA_BIN_COUNT ? arena->pages_main.pages_abandoned[class] : NULL;
    if (list) mi_bitmap_set(list, slice);
    return true;
}

// The calling thread is the only one.
__attribute__((visibility("hidden"))) void mishim_mi_repair_after_fork(void) {
    mi_subproc_t *process = _mi_subproc_main();
    for (size_t index = 0; index < mi_arenas_get_count(process); index++) {
        mi_arena_t *arena = mi_arena_from_index(process, index);
        if (arena) _mi_bitmap_forall_set(arena->pages_main.pages, list_again, arena, NULL);
    }
}
