// Each turn fills and frees scratch blocks, then keeps barely used buffers. glibc holds 71 MiB.
#include "footprint.h"

int main(void) {
    enum { SIZE = 100 * KIB, COUNT = 30 };
    for (int turn = 0; turn < 300; turn++) {
        void *scratch[COUNT];
        for (int i = 0; i < COUNT; i++) scratch[i] = filled(SIZE);
        for (int i = 0; i < COUNT; i++) free(scratch[i]);
        for (int i = 0; i < COUNT; i++) use(SIZE, 1);
    }
    return resident_at_most(153);
}
