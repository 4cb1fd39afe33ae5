// Barely used buffers of one thread move into the filled gaps that another has left. They must not
// keep that memory from going back, or the heap could never grow again within the promise.
#include "footprint.h"

static size_t block_size;

static void leave_gaps(void) { release(fill(400 * MIB, block_size), 16); }

static void take_buffers(void) {
    for (size_t i = 0; i < 400 * MIB / block_size; i++) use(block_size, 1);
}

static void run_jobs(size_t size) {
    block_size = size;
    park_threads(1, leave_gaps);
    park_threads(1, take_buffers);
    expect("settled", resident_mib, 160);
}

int main(void) { return FOR_SIZES(run_jobs, 100000); }
