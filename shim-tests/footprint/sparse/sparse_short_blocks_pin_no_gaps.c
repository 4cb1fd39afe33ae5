// Short freed blocks wait for the next request, and so keep the long ones between them from merging.
#include "footprint.h"

int main(void) {
    enum { COUNT = 40000 };
    static void *blocks[COUNT];
    free(use(2 * MIB, 16));
    for (long i = 0; i < COUNT; i++) blocks[i] = use(i % 8 ? 130 * KIB : 100 * KIB, 16);
    for (long i = 0; i < COUNT; i += 8) free(blocks[i]);
    for (long i = 0; i < COUNT; i++)
        if (i % 8) free(blocks[i]);
    return keeps_promise();
}
