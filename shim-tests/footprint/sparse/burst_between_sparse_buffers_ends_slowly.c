// A burst of full blocks fills the spaces between barely used buffers. It is freed with a pause, after
// which the shim looks again and finds the heap sparse. glibc returns the burst, as the top of its heap.
#include "footprint.h"

#define BUFFER 5000000

static void burst_after_buffers(size_t size) {
    // glibc then keeps the buffers in its heap.
    free(use(2 * BUFFER, 1));
    for (size_t bytes = 0; bytes < 600 * MIB; bytes += BUFFER) use(BUFFER, 1);
    struct blocks burst = fill(300 * MIB, size);
    for (size_t i = 0; i < burst.count; i++) {
        if (i == burst.count / 10) usleep(520000);
        free(burst.at[i]);
    }
}

int main(void) { return FOR_SIZES(burst_after_buffers, 6000, BUFFER / 8); }
