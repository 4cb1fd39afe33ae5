// A forked worker reuses the same few pages for its requests, and does not visit every gap in its
// parent's heap. jemalloc and tcmalloc manage that, and glibc does not.
#include "footprint.h"

static unsigned seed = 1;

static char *object(void) {
    size_t size = 16 + rand_r(&seed) % 400;
    return memset(malloc(size), 1, size);
}

int main(void) {
    static char *volatile loaded[600000], *volatile request[20000];
    for (int i = 0; i < 600000; i++) loaded[i] = object();
    for (int i = 0; i < 600000; i++)
        if (rand_r(&seed) % 100 < 30) free(loaded[i]);
    pid_t worker = fork();
    if (worker == 0) {
        for (int round = 0; round < 30; round++) {
            for (int i = 0; i < 20000; i++) request[i] = object();
            for (int i = 0; i < 20000; i++) free(request[i]);
        }
        report("copied", figure_mib("/proc/self/smaps_rollup", "Private_Dirty:"), 45);
        _exit(failures);
    }
    await_child(worker);
    return finish();
}
