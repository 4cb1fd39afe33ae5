// A program linked against an allocator frees, with the plain free, blocks from that allocator's
// own functions, as users of jemalloc's mallocx may.
#include "workload.h"

void *pool_allocate(size_t size);

int main(void) {
    use_everything();
    for (size_t size = 16; size <= MIB; size *= 4) {
        void *block = filled(pool_allocate(size), size, 9);
        MUST(malloc_usable_size(block) >= size);
        MUST((block = realloc(block, size * 2)) && holds_only(block, size, 9));
        free(block);
        free(pool_allocate(size));
    }
    return ok();
}
