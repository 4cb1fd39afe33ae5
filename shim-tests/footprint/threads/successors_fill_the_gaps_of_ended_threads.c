// Each job runs in a thread of its own and leaves a few results among its scratch blocks. The next
// thread reuses the gaps, as it does on glibc.
#include "footprint.h"

static size_t block_size;

static void *job(void *unused) {
    release(fill(96 * MIB, block_size), 64);
    return unused;
}

static void run_jobs(size_t size) {
    block_size = size;
    for (int i = 0; i < 8; i++) run_threads(1, job);
}

int main(void) { return FOR_SIZES(run_jobs, 1000, 5000, 100000); }
