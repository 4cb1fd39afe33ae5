// Barely used buffers are spaced out, and a later burst of full blocks fills the spaces. On glibc the
// burst lies at the top of the heap, and so goes back when it is freed.
#include "footprint.h"

static void burst_after_buffers(size_t size) {
    // glibc then keeps the buffers in its heap.
    free(use(2 * size, 1));
    for (size_t bytes = 0; bytes < 600 * MIB; bytes += size) use(size, 1);
    spike(300 * MIB, size / 8);
}

int main(void) { return FOR_SIZES(burst_after_buffers, 70000, 300000, 1200000, 5000000); }
