// A buffer that shrinks by a tenth at a time ends as small as one that shrank at once.
#include "footprint.h"

static void job(size_t size) {
    for (size_t total = 0; total < 192 * MIB; total += size) {
        void *block = use(size, size);
        for (size_t left = size; left > size / 8; left -= left / 10)
            if (!(block = realloc(block, left))) abort();
    }
}

int main(void) { return FOR_SIZES(job, 300 * KIB, 48 * MIB); }
