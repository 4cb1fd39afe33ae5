// Growing a block to 48 MiB in small steps, and shrinking it again, copies it only a few times over.
#include "case.h"

static size_t copied;

// Tells a copy from a remapping by a page that was discarded: only a copy brings it back.
static char *resize(char *block, size_t from, size_t to) {
    size_t page = getpagesize();
    uintptr_t before = (uintptr_t)block;
    MUST(block = realloc(block, to));
    if ((uintptr_t)block == before) return block;
    unsigned char resident = 1;
    if (to > 4 * page) {
        void *probe = (void *)(((uintptr_t)block + 2 * page) & -page);
        MUST(mincore(probe, page, &resident) == 0 && madvise(probe, page, MADV_DONTNEED) == 0);
    }
    if (resident & 1) copied += from < to ? from : to;
    CHECK(copied <= 16 * 48 * MIB, "%zu MiB copied on the way to %zu MiB", copied / MIB, to / MIB);
    return block;
}

int main(void) {
    warm_up();
    char *block = NULL;
    size_t size = 0, step = 1000;
    for (; size < 48 * MIB; size += step) block = resize(block, size, size + step);
    for (; size > step; size -= step) block = resize(block, size, size - step);
    // Nor does a size that wavers around a power of two copy at each turn.
    for (size_t edge = MIB; edge <= 32 * MIB; edge *= 2) {
        copied = 0;
        for (int turn = 0; turn < 1000; turn++) {
            size_t next = turn % 2 ? edge + step : edge - step;
            block = resize(block, size, next), size = next;
        }
    }
    return ok();
}
