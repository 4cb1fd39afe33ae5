// Full blocks that are aligned to their own size cost no padding.
#include "footprint.h"

static void job(size_t size) {
    for (size_t total = 0; total < 96 * MIB; total += size) memset(aligned_alloc(size, size), 1, size);
}

int main(void) { return FOR_SIZES(job, 256, 8 * KIB, 64 * KIB, 2 * MIB); }
