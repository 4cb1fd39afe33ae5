// Short buffers outlive the long ones in whose spaces they were put. glibc has them side by side, so
// a later burst lies at the top of its heap, and goes back when it is freed.
#include "footprint.h"

static struct blocks barely_used(size_t bytes, size_t size) {
    struct blocks made = {new_table(bytes / size), bytes / size};
    for (size_t i = 0; i < made.count; i++) made.at[i] = use(size, 1);
    return made;
}

static void burst_after_buffers(size_t size) {
    // glibc then keeps the buffers in its heap.
    free(use(23 * MIB, 1));
    struct blocks first = barely_used(250 * MIB, 14000000), second = barely_used(200 * MIB, 7500000);
    release(first, 0);
    barely_used(150 * MIB, 250000);
    release(second, 0);
    release(shuffled(fill(300 * MIB, size)), 0);
}

int main(void) { return FOR_SIZES(burst_after_buffers, 4500, 100000); }
