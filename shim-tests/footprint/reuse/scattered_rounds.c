// A heap of 46 MiB is built and freed in scattered order, again and again. glibc takes 12,000 faults.
#include "footprint.h"

int main(void) {
    enum { COUNT = 100000 };
    static void *blocks[COUNT];
    for (int round = 0; round < 12; round++) {
        for (long i = 0; i < COUNT; i++) blocks[i] = use(16 + i * 37 % 900, 8);
        for (long i = 0; i < COUNT; i++) free(blocks[i * 7919 % COUNT]);
    }
    return faults_at_most(faults(), 15000);
}
