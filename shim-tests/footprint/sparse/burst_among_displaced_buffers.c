// Short buffers outlive the long ones in whose spaces they were put. glibc has them side by side, so
// a later burst lies at the top of its heap, and goes back when it is freed.
#include "footprint.h"

static void burst_after_buffers(size_t size) {
    // glibc then keeps the buffers in its heap.
    free(use(23 * MIB, 1));
    struct blocks first = use_blocks(250 * MIB, 14000000, 1), second = use_blocks(200 * MIB, 7500000, 1);
    release(first, 0);
    use_blocks(150 * MIB, 250000, 1);
    release(second, 0);
    release(shuffled(fill(300 * MIB, size)), 0);
}

int main(void) { return FOR_SIZES(burst_after_buffers, 4500, 100000); }
