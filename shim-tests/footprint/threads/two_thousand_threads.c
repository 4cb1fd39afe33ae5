// The 64 MiB are for the whole process, however many threads each keep a few blocks.
#include "footprint.h"

static void job(void) {
    for (size_t size = 24; size <= 2 * KIB; size *= 3) use(size, size);
    free(use(32 * KIB, 32 * KIB));
}

int main(void) {
    park_threads(2000, job);
    return keeps_promise();
}
