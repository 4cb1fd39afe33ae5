// With one thread, builds and frees heaps of every kind. Prints the MiB on huge pages, and those left.
#include "footprint.h"

int main(void) {
    struct blocks small = fill(96 * MIB, 500);
    long huge = figure_mib("/proc/self/smaps_rollup", "AnonHugePages:");
    release(small, 0);
    spike(96 * MIB, 200 * KIB);
    for (int i = 0; i < 4; i++) free(realloc(filled(40 * MIB), 50 * MIB));
    drop_table(memset(new_table(4 * MIB), 1, 32 * MIB), 4 * MIB);
    malloc_trim(0);
    dprintf(1, "%ld %ld\n", huge, resident_mib());
    expect_mimalloc();
    return failures;
}
