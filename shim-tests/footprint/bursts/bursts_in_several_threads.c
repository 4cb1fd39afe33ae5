// Eight threads have their bursts at the same time, and then all sleep.
#include "footprint.h"

enum { THREADS = 8 };
static pthread_barrier_t done;

static void *work(void *number) {
    for (int burst = 0; burst < 3; burst++) spike(24 * MIB, 300 << (long)number);
    pthread_barrier_wait(&done);
    for (;;) pause();
    return NULL;
}

int main(void) {
    pthread_t thread;
    pthread_barrier_init(&done, NULL, THREADS + 1);
    for (long i = 0; i < THREADS; i++)
        if (pthread_create(&thread, NULL, work, (void *)i)) abort();
    pthread_barrier_wait(&done);
    return keeps_promise();
}
