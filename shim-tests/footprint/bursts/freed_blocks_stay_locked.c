// Here and there a block was locked, and is freed without being unlocked.
#include "footprint.h"

int main(void) {
    struct blocks blocks = fill(280 * MIB, 250000);
    for (size_t i = 0; i < blocks.count; i += 16)
        if (mlock(blocks.at[i], 32)) abort();
    release(blocks, 0);
    return keeps_promise();
}
