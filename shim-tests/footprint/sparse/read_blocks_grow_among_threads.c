// Blocks that were only read hold the zero page, which realloc must not turn into real ones.
#include "footprint.h"

enum { SIZE = 40 * KIB, BLOCKS = 300 * MIB / SIZE };

static void *grow_all(void *unused) {
    void **blocks = new_table(BLOCKS);
    for (size_t i = 0; i < BLOCKS; i++) {
        volatile char *block = blocks[i] = use(SIZE, 1);
        for (size_t at = 0; at + 8 * KIB < SIZE; at += 4 * KIB) (void)block[at];
        use(SIZE, 1);
    }
    for (size_t i = 0; i < BLOCKS; i++) blocks[i] = realloc(blocks[i], 3 * SIZE);
    return unused;
}

int main(void) {
    run_threads(1, grow_all);
    report("peak", status_mib("VmHWM:"), beyond_glibc("peak", 100, 64));
    return finish();
}
