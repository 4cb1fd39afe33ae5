// That the first buffers of a size were filled says nothing about the later ones.
#include "footprint.h"

static void job(size_t size) {
    fill(64 * MIB, size);
    for (size_t total = 0; total < 400 * MIB; total += size) use(size, 100);
}

int main(void) { return FOR_SIZES(job, 32 * KIB, 256 * KIB, 2 * MIB, 16 * MIB, 64 * MIB); }
