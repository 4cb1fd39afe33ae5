// With the address space full but for one gap, in the middle of the heap, realloc moves a block
// there. The block can then be measured, resized and freed, and so can all the others.
#include "case.h"

int main(void) {
    const int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
    warm_up();
    void *chain = new_chain(200, MIB);
    char *buffers[120];
    for (size_t i = 0; i < COUNT(buffers); i++) MUST((buffers[i] = malloc(MIB)));
    for (size_t i = 5; i < 115; i++) free(buffers[i]);
    // The shim unmaps what is free before such a call, whether that then succeeds or not.
    mlockall(MCL_CURRENT | MCL_ONFAULT), munlockall();
    char *block = filled(malloc(40 * MIB), MIB, 7);
    char *gap = mmap((void *)((uintptr_t)buffers[10] & -MIB), 100 * MIB, PROT_NONE, flags, -1, 0);
    MUST(gap != MAP_FAILED && (!window_end || (gap > buffers[4] && gap < buffers[115])));
    for (size_t size = 32 * MIB * MIB; size >= 16 * MIB; size /= 2)
        while (mmap(NULL, size, PROT_NONE, flags, -1, 0) != MAP_FAILED) {}
    MUST(munmap(gap, 100 * MIB) == 0);

    block = realloc(block, 80 * MIB);
    MUST(block && malloc_usable_size(block) >= 80 * MIB);
    MUST(!window_end || (block > gap - 32 * MIB && block < gap + 100 * MIB));
    MUST(!realloc(block, 500 * MIB) && holds_only(block, MIB, 7));
    MUST((block = realloc(block, 70 * MIB)) && holds_only(block, MIB, 7));
    free(block);
    churn(free_chain(chain));
    return ok();
}
