// A block that follows a full one gets the most huge pages, and is touched only here and there.
#include "footprint.h"

static void job(size_t size) {
    filled(size);
    for (int i = 0; i < 3; i++) {
        char *block = use(200 * MIB, 1);
        for (size_t at = 0; at < 200 * MIB; at += MIB) block[at] = 1;
    }
    use_small_blocks(8 * MIB);
}

int main(void) { return FOR_SIZES(job, 33 * MIB, 160 * MIB); }
