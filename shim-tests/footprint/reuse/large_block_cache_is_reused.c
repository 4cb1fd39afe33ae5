// A steady cache of 800 MiB in large blocks reuses the memory that it frees.
#include "footprint.h"

static size_t size(void) { return next_random() % 100 < 30 ? 16 + next_random() % 1000000 : 131088 + next_random() % 19000; }

int main(void) {
    enum { COUNT = 3200 };
    static void *cache[COUNT];
    for (int i = 0; i < COUNT; i++) cache[i] = filled(size());
    long before = faults();
    for (int turn = 0; turn < 20 * COUNT; turn++) {
        int i = next_random() % COUNT;
        free(cache[i]);
        cache[i] = filled(size());
    }
    return faults_at_most(faults() - before, 250000);
}
