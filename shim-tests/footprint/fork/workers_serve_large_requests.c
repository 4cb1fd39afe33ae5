// A server's forked workers keep nothing of large requests that come now and then. Each could keep
// tens of MiB within the promise, and there are many of them.
#include "footprint.h"

int main(void) {
    for (int burst = 0; burst < 4; burst++) spike(2 * MIB, KIB);
    pid_t child = fork();
    if (child == 0) {
        for (int request = 0; request < 8; request++) spike(24 * MIB, 1000 * KIB), usleep(150000);
        expect("idle worker", resident_mib, beyond_glibc("idle worker", 100, 10));
        expect_mimalloc();
        _exit(failures != 0);
    }
    await_child(child);
    return finish();
}
