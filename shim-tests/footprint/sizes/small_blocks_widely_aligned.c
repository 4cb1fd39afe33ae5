// The padding between small, widely aligned blocks stays untouched.
#include "footprint.h"

static void job(size_t size) {
    for (size_t total = 0; total < 384 * MIB; total += size) {
        memset(memalign(size, 200), 1, 200);
        use_small_blocks(size / 32);
    }
}

int main(void) { return FOR_SIZES(job, 16 * KIB, 64 * KIB, MIB, 4 * MIB); }
