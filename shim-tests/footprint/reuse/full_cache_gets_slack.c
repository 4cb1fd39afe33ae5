// A cache of equal objects fills its pages exactly, and replaces a hundred at a time. It soon finds several
// free blocks in each page, and has paid little for them.
#include "footprint.h"

enum { HEAP_MIB = 32, BATCH = 100, PAGE = 64 << 10 };

// Returns the percentage of requests that were served from the same page as the one before.
static long replace_objects(struct blocks objects, size_t size, long batches) {
    uintptr_t latest_page = 0;
    long runs_on = 0;
    for (long batch = 0; batch < batches; batch++) {
        void **evicted[BATCH];
        for (size_t i = 0, part = objects.count / BATCH; i < BATCH; i++)
            free(*(evicted[i] = objects.at + i * part + next_random() % part));
        for (int i = 0; i < BATCH; i++) {
            uintptr_t page = (uintptr_t)(*evicted[i] = filled(size)) / PAGE;
            runs_on += page == latest_page, latest_page = page;
        }
    }
    return runs_on / batches;
}

static void job(size_t size) {
    struct blocks objects = fill(HEAP_MIB * MIB, size);
    long before = resident_mib();
    replace_objects(objects, size, 2000);
    long percent = replace_objects(objects, size, 2000);
    dprintf(2, "%ld%% of requests for %zu bytes stayed in one page\n", percent, size);
    failures += percent < (size > KIB ? 33 : 75);
    expect("resident", resident_mib, before + 2 + HEAP_MIB / 8);
}

int main(void) { return FOR_SIZES(job, 64, 240, 1000, 4000); }
