// Buffers of which only the start is used cost little more than the pages touched, whatever their
// size, and also beside a dense heap.
#include "case.h"

static size_t size;

static long cost_of_touching(char *(*next)(size_t index)) {
    long before = resident_mib();
    for (size_t i = 0; i < 256 * MIB / size; i++) filled(next(i), 100, 1);
    return resident_mib() - before;
}

static char *from_mapping(size_t index) {
    static char *mapping;
    if (!index) mapping = mmap(NULL, 256 * MIB, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return mapping + index * size;
}

static char *from_heap(size_t index) { return malloc(size); }

static void compare(void) {
    long plain = cost_of_touching(from_mapping), heap = cost_of_touching(from_heap);
    CHECK(heap <= 2 * plain + 32, "blocks of %zu KiB: %ld MiB resident, against %ld for a mapping",
          size / KIB, heap, plain);
}

int main(void) {
    warm_up();
    for (int dense = 0; dense < 2; dense++) {
        for (size = 64 * KIB; size <= 64 * MIB; size *= 4) in_child(compare);
        if (!dense) new_chain(200, 48 * MIB);
    }
    return ok();
}
