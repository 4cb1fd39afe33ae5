// A child forked just after a burst does not keep it, and its own barely used buffers stay sparse.
#include "footprint.h"

int main(void) {
    for (int burst = 0; burst < 2; burst++) spike(192 * MIB, KIB);
    pid_t child = fork();
    if (child == 0) {
        expect_promise("at first");
        for (int i = 0; i < 1000; i++) use(256 * KIB, 100), use_small_blocks(8 * KIB);
        expect_promise("with buffers");
        expect_mimalloc();
        _exit(failures != 0);
    }
    await_child(child);
    return finish();
}
