// In a crowd, a thread replaces blocks that another allocated. It gets back the block that it has
// just freed, which is still in its processor's cache.
#include "footprint.h"

enum { SIZE = 100 };
static struct blocks heap;
static size_t reused;

static void idle(void) { free(filled(SIZE)); }

static void replace_all(void) {
    for (size_t i = 0; i < heap.count; i++) {
        uintptr_t old = (uintptr_t)heap.at[i];
        free(heap.at[i]);
        reused += (uintptr_t)(heap.at[i] = filled(SIZE)) == old;
    }
}

int main(void) {
    heap = shuffled(fill(8 * MIB, SIZE));
    park_threads(20, idle);
    park_threads(1, replace_all);
    dprintf(2, "%zu of %zu reused\n", reused, heap.count);
    failures += reused < heap.count * 9 / 10;
    return finish();
}
