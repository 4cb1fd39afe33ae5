// A child that replaces a few scattered blocks copies only their pages of the parent's heap.
#include "footprint.h"

static long private_mib(void) { return figure_mib("/proc/self/smaps_rollup", "Private_Dirty:"); }

int main(void) {
    struct blocks inherited = fill(192 * MIB, KIB);
    pid_t child = fork();
    if (child == 0) {
        for (size_t i = 0; i < inherited.count; i += 500) free(inherited.at[i]), use(KIB, KIB);
        expect("private", private_mib, LONG_MAX);
        expect_mimalloc();
        _exit(failures != 0);
    }
    await_child(child);
    return finish();
}
