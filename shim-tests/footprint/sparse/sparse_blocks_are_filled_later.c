// Freed blocks that were barely used wait for the next request. Those that were filled after all must not.
#include "footprint.h"

static void job(size_t size) {
    enum { COUNT = 4000 };
    static void *blocks[COUNT];
    for (int round = 0; round < 4; round++) {
        for (long i = 0; i < COUNT; i++) blocks[i] = use(size, round < 3 ? 16 : size);
        for (long i = 0; i < COUNT; i++) free(blocks[i]);
    }
}

int main(void) { return FOR_SIZES(job, 9 * KIB, 30 * KIB, 64 * KIB, 120 * KIB); }
