// realloc does not touch what the program has not, wherever the block goes.
#include "footprint.h"

static void job(size_t size) {
    size_t count = 256 * MIB / size;
    void **blocks = new_table(count);
    for (size_t i = 0; i < count; i++) blocks[i] = use(size, 100);
    for (size_t i = 0; i < count; i++)
        if (*(char *)(blocks[i] = realloc(blocks[i], 3 * size)) != 1) abort();
}

int main(void) { return FOR_SIZES(job, 256 * KIB, 2 * MIB, 16 * MIB); }
