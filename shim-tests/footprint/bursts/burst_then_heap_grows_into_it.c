// Small blocks displace what a burst of larger ones has left, also while pages are prepared ahead of
// them. The promise's quarter stays unspent, since the program may fill mappings of its own too.
// The idle thread lets the background thread run.
#include "footprint.h"

static void nothing(void) {}

int main(void) {
    park_threads(1, nothing);
    spike(400 * MIB, 20000);
    use_small_blocks(300 * MIB);
    return peak_at_most(beyond_glibc("peak", 100, 72));
}
