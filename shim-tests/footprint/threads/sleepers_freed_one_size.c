// Threads that each used and freed 3 MiB in blocks of one size sleep without it.
#include "footprint.h"

static size_t block_size;

static void work(void) { spike(3 * MIB, block_size); }

static void job(size_t size) {
    block_size = size;
    park_threads(60, work);
}

int main(void) { return FOR_SIZES(job, 200, 3 * KIB, 20 * KIB, 100 * KIB, 400 * KIB, 3 * MIB); }
