// Zeroed tables stay untouched at the addresses of a dense heap that was freed.
#include "footprint.h"

static void job(size_t size) {
    spike(128 * MIB, 1000);
    for (size_t total = 0; total < 256 * MIB; total += size) ((char *)calloc(1, size))[size / 2] = 1;
}

int main(void) { return FOR_SIZES(job, 40 * KIB, 300 * KIB, 4 * MIB, 64 * MIB); }
