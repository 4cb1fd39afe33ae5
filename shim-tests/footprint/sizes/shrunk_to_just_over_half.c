// A full buffer that is cut to 51% gives the rest back.
#include "footprint.h"

static void job(size_t size) {
    for (size_t total = 0; total < 320 * MIB; total += size)
        if (!realloc(use(size, size), size * 51 / 100)) abort();
}

int main(void) { return FOR_SIZES(job, 8 * KIB, 256 * KIB, 2 * MIB, 64 * MIB); }
