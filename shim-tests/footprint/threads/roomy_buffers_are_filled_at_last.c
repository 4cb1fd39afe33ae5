// Threads barely use a long buffer many times, fill it once, and go on to small blocks. glibc puts those
// where the buffers were, and peaks at 200 MiB.
#include "footprint.h"

enum { THREADS = 8, BUFFER = 24 * MIB, SMALL = 500 };
static pthread_barrier_t step;

static void *work(void *unused) {
    for (int turn = 0; turn < 50000; turn++) {
        char *buffer = malloc(BUFFER);
        *buffer = 1;
        free(buffer);
    }
    pthread_barrier_wait(&step);
    free(filled(BUFFER));
    pthread_barrier_wait(&step);
    for (int i = 0; i < BUFFER / SMALL; i++) filled(SMALL);
    pthread_barrier_wait(&step);
    return unused;
}

int main(void) {
    pthread_barrier_init(&step, NULL, THREADS);
    run_threads(THREADS, work);
    return peak_at_most(314);
}
