// What a burst leaves must not be kept on top of a heap and a mapping that then grow together, as
// they do in an interpreter. The idle thread lets the background thread run.
#include "footprint.h"

static void nothing(void) {}

int main(void) {
    park_threads(1, nothing);
    spike(400 * MIB, 20000);
    char *own = (char *)new_table(64 * MIB / sizeof(void *));
    for (long mib = 0; mib < 64; mib++) {
        use_small_blocks(9 * MIB / 2);
        memset(own + mib * MIB, 1, MIB);
    }
    return keeps_promise();
}
