// malloc_trim also reaches threads that fell asleep while the heap was still small.
#include "footprint.h"

static void job(void) { release(fill(3 * MIB, 900), 200); }

int main(void) {
    keep_until_trimmed();
    park_threads(3, job);
    release(fill(16 * MIB, 300), 0);
    malloc_trim(0);
    return verdict(figure_mib("/proc/self/smaps_rollup", "Anonymous:"), 4);
}
