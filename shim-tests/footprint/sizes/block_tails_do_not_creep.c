// A steady cache of blocks just over 80 KiB does not grow. glibc holds 630 MiB.
#include "footprint.h"

static size_t size(void) { return next_random() % 100 < 15 ? 16 + next_random() % 131072 : 81936; }

int main(void) {
    enum { COUNT = 8000 };
    static void *cache[COUNT];
    for (int i = 0; i < COUNT; i++) cache[i] = filled(size());
    for (int turn = 0; turn < 100 * COUNT; turn++) {
        int i = next_random() % COUNT;
        free(cache[i]);
        cache[i] = filled(size());
    }
    return resident_at_most(850);
}
