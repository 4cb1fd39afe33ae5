// Repeating a burst earns no right to keep its memory.
#include "footprint.h"

static void job(size_t size) {
    for (int burst = 0; burst < 3; burst++) spike(128 * MIB, size);
}

int main(void) { return FOR_SIZES(job, 400, 20 * KIB, 300 * KIB, 4 * MIB, 64 * MIB); }
