// After malloc_trim, survivors of any size hold only their own pages, for good.
#include "footprint.h"

static void job(size_t size) {
    keep_until_trimmed();
    release(fill(192 * MIB, size), 512 * KIB / size + 4);
    malloc_trim(0);
}

int main(void) { return FOR_SIZES(job, 200, 3 * KIB, 30 * KIB, 300 * KIB); }
