// Clearing the barely used blocks that have just been freed would make all of them resident.
#include "footprint.h"

int main(void) {
    enum { COUNT = 4000, SIZE = 100 * KIB };
    static void *blocks[COUNT];
    for (int round = 0; round < 2; round++) {
        for (long i = 0; i < COUNT; i++) blocks[i] = use(SIZE, 16);
        for (long i = 0; i < COUNT; i++) free(blocks[i]);
    }
    for (long i = 0; i < COUNT; i++)
        if (*(volatile char *)calloc(1, SIZE)) abort();
    return resident_at_most(48);
}
