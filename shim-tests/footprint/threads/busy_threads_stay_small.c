// 200 busy threads with small, steady working sets cost about what they hold. glibc peaks at 200 MiB.
#include "footprint.h"

enum { THREADS = 200, SLOTS = 100 };
static pthread_barrier_t finished;

static void *work(void *number) {
    random_state += (long)number * 977;
    void *blocks[SLOTS] = {0};
    for (int turn = 0; turn < 3000; turn++) {
        int i = next_random() % SLOTS;
        free(blocks[i]);
        blocks[i] = filled(mixed_size(15));
        if (turn % 200 == 0) usleep(100);
    }
    pthread_barrier_wait(&finished);
    for (;;) pause();
}

int main(void) {
    pthread_t thread;
    pthread_barrier_init(&finished, NULL, THREADS + 1);
    for (long i = 0; i < THREADS; i++) pthread_create(&thread, NULL, work, (void *)i);
    pthread_barrier_wait(&finished);
    return peak_at_most(320);
}
