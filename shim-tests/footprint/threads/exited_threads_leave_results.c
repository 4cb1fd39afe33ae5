// Waves of threads each work in 4 MiB, leave a few small results behind, and exit.
#include "footprint.h"

static void *work(void *number) {
    size_t size = 100 << (long)number % 10;
    use(size, size);
    spike(4 * MIB, size);
    return use(64, 64);
}

int main(void) {
    for (int wave = 0; wave < 4; wave++) run_threads(32, work);
    return keeps_promise();
}
