// A thinned heap is trimmed, and then its survivors are freed and no call follows. They lie alone
// among holes, or in long runs between free slices.
#include "footprint.h"

static void thin_trim_and_free(size_t run) {
    struct blocks blocks = fill(512 * MIB, 1000);
    size_t spacing = run == 1 ? 16 : run * 5 / 2;
    for (size_t i = 0; i < blocks.count; i++)
        if (i % spacing >= run) free(blocks.at[i]), blocks.at[i] = NULL;
    malloc_trim(0);
    release(blocks, 0);
}

int main(void) { return FOR_SIZES(thin_trim_and_free, 1, 20, 200, 800); }
