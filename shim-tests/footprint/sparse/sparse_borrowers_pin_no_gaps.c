// Barely used buffers of one thread move into the filled gaps that another has left, at once or by
// growing. They must not keep that memory from going back, or the other's next job would pass the promise.
#include "footprint.h"

enum { SIZE = 100000 };
static size_t first_size;

static void leave_gaps(void) { release(fill(400 * MIB, SIZE), 16); }

static void take_buffers(void) {
    for (int i = 0; i < 400 * MIB / SIZE; i++)
        if (!realloc(use(first_size, 1), SIZE)) abort();
}

static void run_jobs(size_t size) {
    first_size = size;
    park_threads(1, leave_gaps);
    park_threads(1, take_buffers);
    expect(size == SIZE ? "at once" : "grown", resident_mib, 160);
}

int main(void) { return FOR_SIZES(run_jobs, SIZE, 5000); }
