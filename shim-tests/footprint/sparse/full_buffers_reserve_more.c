// Full buffers that grow to sixteen times their size do not make the spare room resident.
#include "footprint.h"

static void job(size_t size) {
    for (size_t total = 0; total < 24 * MIB; total += size)
        if (!realloc(use(size, size), 16 * size)) abort();
}

int main(void) { return FOR_SIZES(job, 4 * KIB, 64 * KIB, MIB, 4 * MIB); }
