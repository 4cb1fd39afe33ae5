// A full cache of equal objects replaces two at a time. They come back latest first, which shows
// that their pages were not taken back one by one.
#include "footprint.h"

enum { TURNS = 4000 };

static void *replace_objects(void *unused) {
    for (size_t size = 512; size <= 4096; size *= 2) {
        struct blocks objects = fill(16 * MIB, size);
        size_t half = objects.count / 2, reused = 0;
        for (int turn = 0; turn < TURNS; turn++) {
            void **first = objects.at + next_random() % half, **second = first + half, *latest = *second;
            free(*first), free(*second);
            *second = filled(size), *first = filled(size);
            reused += *second == latest;
        }
        dprintf(2, "%zu of %d requests for %zu bytes got the latest block\n", reused, TURNS, size);
        failures += reused < TURNS / 2;
    }
    return unused;
}

int main(void) {
    run_threads(1, replace_objects);
    replace_objects(NULL);
    return finish();
}
