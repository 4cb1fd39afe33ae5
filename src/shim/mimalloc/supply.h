// In force only in mimalloc's arena-page-alloc.c, where pages get and give up their memory.

#ifndef MISHIM_SUPPLY_ENDS
static void *supply_slices(size_t count, mi_memid_t *memid);
void mishim_give_slice(void *start);
#define _mi_arenas_try_alloc(heap, count, alignment, offset, commit, large, any_bin, arena, sequence, node, memid) \
    supply_slices(count, memid)
#define _mi_arenas_free(process, start, size, memid) mishim_give_slice(start)
#define _mi_arena_os_alloc_aligned(...) NULL
// Every block is aligned as far as its size allows, so that an aligned request needs no padding.
#define mi_block_size_has_large_cache_offset(size) false
#define mi_natural_alignment_of_size(size) ((size) & -(size))
#else
#undef _mi_arenas_try_alloc
#undef _mi_arenas_free
#undef _mi_arena_os_alloc_aligned
#undef mi_block_size_has_large_cache_offset
#undef mi_natural_alignment_of_size
#endif
