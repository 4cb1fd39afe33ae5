// A thread replaces small blocks that another made. As on glibc, the blocks that it frees serve its
// next requests, though there are only two threads.
#include "footprint.h"

// They fit in one page, which their maker therefore still owns.
enum { BLOCKS = 1200, SIZE = 48 };
static void *originals[BLOCKS];
static long fresh;

static int is_original(void *block) {
    for (int i = 0; i < BLOCKS; i++)
        if (originals[i] == block) return 1;
    return 0;
}

static void *replace_blocks(void *unused) {
    for (int i = 0; i < BLOCKS; i++) {
        free(originals[i]);
        fresh += !is_original(filled(SIZE));
    }
    return unused;
}

int main(void) {
    fill(4 * MIB, 1000); // glibc serves a program's first blocks
    memcpy(originals, shuffled(fill(BLOCKS * SIZE, SIZE)).at, sizeof originals);
    run_threads(1, replace_blocks);
    dprintf(2, "%ld of %d blocks were fresh\n", fresh, BLOCKS);
    failures += fresh > BLOCKS / 2;
    return finish();
}
