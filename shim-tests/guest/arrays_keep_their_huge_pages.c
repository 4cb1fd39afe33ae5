// Arrays that are allocated together and filled later end up on huge pages. Reading one before it is
// filled would map the huge zero page, which Linux 6.1 shatters at the first write.
#include "footprint.h"

int main(void) {
    enum { ARRAYS = 3, ROUNDS = 3, SIZE = 12 * MIB };
    use_small_blocks(2 * MIB);
    for (int round = 0; round < ROUNDS; round++) {
        void *arrays[ARRAYS];
        for (int i = 0; i < ARRAYS; i++) arrays[i] = malloc(SIZE);
        for (int i = 0; i < ARRAYS; i++) memset(arrays[i], 1, SIZE);
    }
    long huge = figure_mib("/proc/self/smaps_rollup", "AnonHugePages:");
    report("on small pages", ARRAYS * ROUNDS * SIZE / MIB - huge, 24);
    return finish();
}
