// Blocks that other threads free come back to a page in batches, which mimalloc would walk block by
// block just to count them. Each link misses the cache, and does so again when the block is reused.
// So the second word of a batch's blocks says how far to skip. The build script puts the calls in.

typedef struct {
    void *next;
    // Of the run that starts here: its other blocks, and how far away the last of them lies.
    uint32_t others;
    int32_t distance;
} run_t;

// The first block is a run by itself, because mimalloc may cut the list just after it.
static inline void note_runs(const mi_page_t *page, void *first, void *last, size_t count) {
    if (mi_page_block_size(page) < sizeof(run_t)) return;
    run_t *head = first, *rest = head->next;
    head->others = 0, head->distance = 0;
    if (count > 1) rest->others = count - 2, rest->distance = (char *)last - (char *)rest;
}

// Returns the last block of the run that `block` starts.
static inline void *skip_run(const mi_page_t *page, void *block, size_t *count) {
    if (mi_page_block_size(page) < sizeof(run_t)) return block;
    const run_t *run = block;
    char *last = (char *)block + run->distance;
    // After a write to the freed block, this gets mimalloc's own report of a damaged list.
    if ((mi_addr(last) ^ mi_addr(block)) >= MI_ARENA_SLICE_SIZE) return *count += UINT32_MAX, block;
    *count += run->others;
    return last;
}
