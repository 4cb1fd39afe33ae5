// Fills small blocks and large ones, and prints how many MiB are on transparent huge pages once
// khugepaged has been by.
#include "footprint.h"

int main(void) {
    use_small_blocks(16 * MIB);
    fill(32 * MIB, 8 * MIB);
    fill(64 * MIB, 64 * MIB);
    collapse_advised_ranges();
    printf("%ld\n", figure_mib("/proc/self/smaps_rollup", "AnonHugePages:"));
}
