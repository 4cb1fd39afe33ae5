// Many threads each drop 19 in 20 of their entries at the same time, and then sleep. They start
// together too, so that they race with the start of mimalloc.
#include "footprint.h"

enum { THREADS = 200, ENTRY_BYTES = 1024 };
static pthread_barrier_t all_filled;

static void *fill_drop_and_sleep(void *unused) {
    struct blocks cache = shuffled(fill(280 * MIB / THREADS, ENTRY_BYTES));
    pthread_barrier_wait(&all_filled);
    release(cache, 20);
    sem_post(&job_done);
    for (;;) pause();
    return unused;
}

int main(void) {
    pthread_t thread;
    sem_init(&job_done, 0, 0);
    pthread_barrier_init(&all_filled, NULL, THREADS);
    for (int i = 0; i < THREADS; i++)
        if (pthread_create(&thread, NULL, fill_drop_and_sleep, NULL)) abort();
    for (int i = 0; i < THREADS; i++) sem_wait(&job_done);
    return resident_at_most(130);
}
