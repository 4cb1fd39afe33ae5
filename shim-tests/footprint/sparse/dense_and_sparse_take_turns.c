// Addresses pass back and forth between full blocks and barely used ones.
#include "footprint.h"

int main(void) {
    for (int turn = 0; turn < 3; turn++) {
        spike(160 * MIB, 500 << turn);
        struct blocks buffers = {new_table(600), 600};
        for (size_t i = 0; i < buffers.count; i++) buffers.at[i] = use(200 * KIB << turn, 100);
        expect_promise((const char *[]){"first turn", "second turn", "third turn"}[turn]);
        release(buffers, 0);
    }
    return keeps_promise();
}
