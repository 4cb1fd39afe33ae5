// A consumer frees all that a producer made, and the producer never wakes.
#include "footprint.h"

static size_t block_size;
static struct blocks made;

static void produce(void) { made = fill(160 * MIB, block_size); }

static void job(size_t size) {
    block_size = size;
    park_threads(1, produce);
    release(made, 0);
}

int main(void) { return FOR_SIZES(job, 300, 12 * KIB, 200 * KIB, 8 * MIB); }
