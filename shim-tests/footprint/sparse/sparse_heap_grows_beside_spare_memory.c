// A thread's burst has just ended when another fills the spaces between its barely used buffers. That
// heap still looks sparse, and its growth must make the burst's memory go all the same.
#include "footprint.h"

static void burst(void) { spike(200 * MIB, 48000); }

int main(void) {
    // glibc then keeps the buffers in its heap.
    free(use(23 * MIB, 1));
    for (int i = 0; i < 600; i++) use(1150000, 1);
    park_threads(1, burst);
    for (int i = 0; i < 750; i++) {
        filled(276000);
    }
    return keeps_promise();
}
