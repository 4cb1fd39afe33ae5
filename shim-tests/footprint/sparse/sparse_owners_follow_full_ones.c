// Filled blocks are freed while the arena is sparse, and their next owners barely use them.
#include "footprint.h"

int main(void) {
    enum { SIZE = 100 * KIB };
    for (int turn = 0; turn < 10; turn++) {
        struct blocks full = fill(30 * MIB, SIZE);
        for (int i = 0; i < 200; i++) use(2 * MIB, 16);
        release(full, 0);
        for (int i = 0; i < 300; i++) use(SIZE, 16);
    }
    return keeps_promise();
}
