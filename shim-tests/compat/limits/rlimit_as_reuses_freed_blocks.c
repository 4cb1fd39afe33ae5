// A program that holds 200 MiB limits itself to 300 MiB of address space, and then replaces its
// blocks one by one, in scattered order, and at last with one that grows. The spare room stays spare.
#include "case.h"

enum { SIZE = 1000, BLOCKS = 200 << 10, STRIDE = 7919 };
static void *blocks[BLOCKS];

int main(void) {
    warm_up();
    for (size_t i = 0; i < BLOCKS; i++) blocks[i] = new_block(SIZE, 1);
    set_limit(RLIMIT_AS, 300 * MIB);
    for (size_t i = 0; i < BLOCKS; i++) {
        void **slot = &blocks[i * STRIDE % BLOCKS];
        free(*slot);
        errno = EDOM;
        *slot = new_block(SIZE, 2);
        CHECK(errno == EDOM, "errno became %d", errno);
    }
    void *room = mmap(NULL, 40 * MIB, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    MUST(room != MAP_FAILED && munmap(room, 40 * MIB) == 0);
    for (size_t i = 0; i < BLOCKS; i++) free(blocks[i]);
    void *grown = NULL;
    for (size_t size = MIB; size <= 200 * MIB; size += MIB) MUST(grown = realloc(grown, size));
    free(grown);
    return ok();
}
