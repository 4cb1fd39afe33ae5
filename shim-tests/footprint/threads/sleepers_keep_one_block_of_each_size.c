// Threads sleep with one survivor in each size class that they used.
#include "footprint.h"

static void job(void) {
    for (size_t size = 64; size <= 16 * KIB; size += size / 3) {
        use(size, size);
        spike(128 * KIB, size);
    }
}

int main(void) {
    park_threads(100, job);
    return keeps_promise();
}
