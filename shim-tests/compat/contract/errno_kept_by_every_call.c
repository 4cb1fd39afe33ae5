// No successful call changes errno: not as the heap grows or shrinks, nor in a thread whose first
// call is free.
#include "case.h"

#define KEEPS_ERRNO(call) \
    (errno = EDOM, (void)(call), CHECK(errno == EDOM, "%s set errno to %d", #call, errno))

static void *blocks[20000];

static void *release_all(void *result) {
    for (size_t i = 0; i < COUNT(blocks); i++) KEEPS_ERRNO(free(blocks[i]));
    return result;
}

static void *use_every_call(void *result) {
    void *block;
    for (size_t size = 8; size <= 64 * MIB; size *= 2) {
        KEEPS_ERRNO(block = calloc(1, size));
        KEEPS_ERRNO(block = realloc(block, size * 2));
        KEEPS_ERRNO(block = reallocarray(block, size, 1));
        KEEPS_ERRNO(malloc_usable_size(block));
        KEEPS_ERRNO(block = realloc(block, 0));
        KEEPS_ERRNO(posix_memalign(&block, 128, size) || (free(block), 0));
        KEEPS_ERRNO(free(aligned_alloc(4096, size)));
        KEEPS_ERRNO(free(pvalloc(size)));
    }
    return result;
}

int main(void) {
    for (size_t i = 0; i < COUNT(blocks); i++) KEEPS_ERRNO(blocks[i] = new_block(i % 5000 + 1, 1));
    expect_started();
    in_thread(release_all, NULL);
    in_thread(use_every_call, use_every_call(NULL));
    return ok();
}
