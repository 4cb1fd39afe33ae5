// A loop over full blocks of 32 MiB or more leaves one of them resident. Whatever comes next must
// still fit under the promise.
#include "footprint.h"

static void touch_every_size(void) {
    for (size_t size = 16; size < 64 * KIB; size += size / 4) spike(2 * size + 32 * KIB, size);
}

static void loop_and_go_on(size_t size) {
    for (int turn = 0; turn < 4; turn++) free(use(size, size));
    char label[60];
    snprintf(label, sizeof label, "%zu, idle", size);
    expect_promise(label);

    volatile char *sparse = use(size, 1);
    for (size_t at = 0; at < size; at += HUGE_PAGE) sparse[at] = 1;
    snprintf(label, sizeof label, "%zu, sparse", size);
    expect_promise(label);

    park_threads(100, touch_every_size);
    spike(100 * MIB, 4000);
}

int main(void) { return FOR_SIZES(loop_and_go_on, 33 * MIB, 64 * MIB, 120 * MIB, 200 * MIB); }
