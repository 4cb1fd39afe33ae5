// Memory goes back although no page empties until the last few frees.
#include "footprint.h"

static void job(size_t size) {
    release(shuffled(fill(160 * MIB, size)), 0);
}

int main(void) { return FOR_SIZES(job, 500, 6 * KIB, 150 * KIB); }
