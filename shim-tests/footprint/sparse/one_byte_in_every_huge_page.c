// Large tables with a full header and a few scattered entries cost only the pages written.
#include "footprint.h"

static void job(size_t size) {
    for (size_t total = 0; total < 256 * MIB; total += size) {
        char *table = use(size, size / 64);
        for (size_t at = 0; at < size; at += HUGE_PAGE) table[at] = 1;
        table[size - 1] = 1;
    }
}

int main(void) { return FOR_SIZES(job, 8 * MIB, 64 * MIB, 256 * MIB); }
