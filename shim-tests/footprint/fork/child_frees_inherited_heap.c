// A forked child that frees the heap it inherited, and has bursts of its own, is small.
#include "footprint.h"

int main(void) {
    struct blocks inherited = fill(160 * MIB, 2 * KIB);
    pid_t child = fork();
    if (child == 0) {
        release(inherited, 0);
        expect_promise("freed");
        for (int burst = 0; burst < 3; burst++) spike(128 * MIB, 4 * KIB);
        expect_promise("after bursts");
        expect_mimalloc();
        _exit(failures != 0);
    }
    await_child(child);
    return finish();
}
