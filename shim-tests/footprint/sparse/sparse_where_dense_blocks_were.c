// Barely used buffers stay sparse at addresses that full blocks of another size have left.
#include "footprint.h"

static void job(size_t size) {
    spike(192 * MIB, size);
    for (size_t total = 0, next; total < 256 * MIB; total += next)
        use(next = 32 * KIB << next_random() % 8, 100);
}

int main(void) { return FOR_SIZES(job, KIB, 40 * KIB, 2 * MIB, 48 * MIB); }
