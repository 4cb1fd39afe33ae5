// Full blocks whose size rounds up the most.
#include "footprint.h"

static void job(size_t size) {
    fill(160 * MIB, size);
}

int main(void) {
    return FOR_SIZES(job, 129, KIB + 1, 2 * KIB + 1, 8 * KIB + 1, 64 * KIB + 1, 512 * KIB + 1, 2 * MIB + 1);
}
