// Full buffers are freed one at a time, each just before a barely used one takes its place.
#include "footprint.h"

static void job(size_t size) {
    struct blocks buffers = fill(192 * MIB, size);
    for (size_t i = 0; i < buffers.count; i++) {
        free(buffers.at[i]);
        buffers.at[i] = use(size, 100);
    }
}

int main(void) { return FOR_SIZES(job, 256 * KIB, 4 * MIB, 48 * MIB); }
