// realloc does not touch what the program has not, wherever the block goes.
#include "footprint.h"

static void job(size_t size) {
    size_t count = 256 * MIB / size;
    void **blocks = new_table(count);
    for (size_t i = 0; i < count; i++) blocks[i] = use(size, 100);
    // A longer block that moves first must not change how the others do.
    blocks[0] = realloc(blocks[0], 3 * size);
    blocks[0] = realloc(blocks[0], 30 * size);
    for (size_t times = 2; times <= 3; times++)
        for (size_t i = 1; i < count; i++)
            if (*(char *)(blocks[i] = realloc(blocks[i], times * size)) != 1) abort();
}

int main(void) { return FOR_SIZES(job, 256 * KIB, 2 * MIB, 16 * MIB); }
