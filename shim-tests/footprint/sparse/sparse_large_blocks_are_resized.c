// Blocks of 32 MiB or more that follow full ones get huge pages in part, or reuse a full one.
// Resizing them must neither touch the rest nor lose track of what is resident.
#include "footprint.h"

static void after_temporaries(size_t turns) {
    while (turns--) {
        for (int full = 0; full < 3; full++) free(use(40 * MIB, 40 * MIB));
        char *sparse = use(40 * MIB, 1);
        for (size_t at = 0; at < 40 * MIB; at += HUGE_PAGE) sparse[at] = 1;
        if (!realloc(sparse, (turns % 2 ? 50 : 30) * MIB)) abort();
    }
    expect_promise("after temporaries");
}

static void in_a_child(const char *label, size_t touched) {
    free(use(40 * MIB, 40 * MIB));
    char *sparse = use(400 * MIB, touched);
    pid_t child = fork();
    if (child == 0) {
        errno = 0;
        sparse = realloc(sparse, 500 * MIB);
        failures += errno != 0 || sparse[MIB - 1] != 1;
        expect_promise_now_and_at_peak(label);
        _exit(failures != 0);
    }
    await_child(child);
    free(sparse);
}

static void beside_a_heap_that_goes(void) {
    struct blocks heap = fill(600 * MIB, MIB);
    for (int turn = 0; turn < 3; turn++) free(use(120 * MIB, 120 * MIB));
    release(heap, 0);
    expect_promise("after the heap has gone");
}

int main(void) {
    in_a_child("sparse, in a child", 12 * MIB);
    in_a_child("full, in a child", 400 * MIB);
    beside_a_heap_that_goes();
    after_temporaries(6);
    return finish();
}
