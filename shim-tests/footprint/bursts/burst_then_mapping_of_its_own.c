// Freed memory that waits to be reused does not add to the peak when the program goes on to fill a
// mapping of its own.
#include "footprint.h"

static void job(void) {}

int main(void) {
    park_threads(1, job);
    spike(300 * MIB, 200 * KIB);
    memset(new_table(300 * MIB / sizeof(void *)), 1, 300 * MIB);
    return keeps_promise();
}
