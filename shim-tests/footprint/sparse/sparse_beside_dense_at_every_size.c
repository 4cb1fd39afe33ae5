// Barely used buffers of any size stay sparse among 24 MiB of small, full blocks.
#include "footprint.h"

static void job(size_t size) {
    long count = (size < 8 * KIB ? 64 * MIB : 384 * MIB) / size;
    for (long i = 0; i < count; i++) {
        use(size, 100);
        use_small_blocks(24 * MIB / count);
    }
}

int main(void) {
    return FOR_SIZES(job, KIB, 5 * KIB, 10 * KIB, 16 * KIB, 40 * KIB, 64 * KIB, 100 * KIB, 500 * KIB,
                     MIB, 3 * MIB, 8 * MIB, 24 * MIB, 64 * MIB);
}
