// A heap of equal blocks is freed in random order, so that those which wait in the cache lie scattered.
// glibc returns it all, although a long block has raised its thresholds.
#include "footprint.h"

enum { HEAP = 120 * MIB, BLOCK = 20 * KIB };

int main(void) {
    free(filled(31 * MIB));
    for (int turn = 0; turn < 4; turn++) {
        release(shuffled(fill(HEAP, BLOCK)), 0);
        char label[16];
        snprintf(label, sizeof label, "turn %d", turn);
        expect_promise(label);
    }
    return finish();
}
