// The main thread frees all that forty threads allocated before they exited.
#include "footprint.h"

static size_t block_size;
static struct blocks made[40];

static void *produce(void *number) {
    made[(long)number] = fill(4 * MIB, block_size);
    return NULL;
}

static void job(size_t size) {
    block_size = size;
    run_threads(COUNT(made), produce);
    for (size_t i = 0; i < COUNT(made); i++) release(made[i], 0);
}

int main(void) { return FOR_SIZES(job, 300, 12 * KIB, 200 * KIB, 2 * MIB); }
