// Fills small blocks and large ones, and prints how many MiB are on transparent huge pages once
// khugepaged has been by.
#include "footprint.h"

// Has glibc grow its heap for a block that just fits below the old end, so that only the header
// behind it lies in the new part.
static void fill_to_the_break(void) {
    enum { LEAST_CHUNK = 32, HEADER = 16 };
    for (size_t i = 0; i < 2 * HUGE_PAGE / LEAST_CHUNK; i++) {
        size_t left = (char *)sbrk(0) - ((char *)use(1, 1) - HEADER + LEAST_CHUNK);
        if (left < 2 * LEAST_CHUNK) {
            use(left - HEADER - 7, 1);
            return;
        }
    }
}

int main(void) {
    use_small_blocks(16 * MIB);
    fill(32 * MIB, 8 * MIB);
    fill(64 * MIB, 64 * MIB);
    fill_to_the_break();
    collapse_advised_ranges();
    printf("%ld\n", figure_mib("/proc/self/smaps_rollup", "AnonHugePages:"));
}
