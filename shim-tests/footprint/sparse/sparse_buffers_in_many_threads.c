// Each connection's thread holds barely used buffers beside its small blocks.
#include "footprint.h"

static void job(void) {
    use_small_blocks(200 * KIB);
    for (size_t size = 16 * KIB; size <= 2 * MIB; size *= 2) use(size, 100);
}

int main(void) {
    park_threads(150, job);
    return keeps_promise();
}
