// Barely used blocks of many sizes are built and freed again and again. If their starts wandered, each
// round would touch new pages.
#include "footprint.h"

int main(void) {
    enum { COUNT = 15000 };
    static void *blocks[COUNT];
    long before = 0;
    for (int round = 0; round < 24; round++) {
        if (round == 4) before = faults();
        for (long i = 0; i < COUNT; i++) blocks[i] = use(mixed_size(15), 16);
        for (long i = 0; i < COUNT; i++) free(blocks[i * 7919 % COUNT]);
    }
    return faults_at_most(faults() - before, 3000);
}
