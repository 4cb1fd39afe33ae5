// A full block is enlarged, and its new part is touched only here and there.
#include "footprint.h"

static void job(size_t size) {
    for (int i = 0; i < 4; i++) {
        char *block = realloc(use(size, size), 4 * size);
        for (size_t at = size; at < 4 * size; at += MIB) block[at] = 1;
    }
}

int main(void) { return FOR_SIZES(job, 6 * MIB, 16 * MIB, 40 * MIB); }
