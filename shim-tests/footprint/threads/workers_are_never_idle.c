// Every worker makes a small call between any two jobs, so none looks idle until they all sleep.
#include "footprint.h"

enum { THREADS = 40 };
static size_t jobs[THREADS];
static sem_t turns[THREADS], done;

static void start_pool(void *(*work)(void *)) {
    pthread_t thread;
    for (long i = 0; i < THREADS; i++)
        if (pthread_create(&thread, NULL, work, (void *)i)) abort();
}

static void *work(void *number) {
    for (long own = (long)number;; sem_post(&done)) {
        sem_wait(&turns[own]);
        free(malloc(32));
        if (jobs[own]) spike(400000, jobs[own]);
        jobs[own] = 0;
    }
}

int main(void) {
    use_small_blocks(2 * MIB);
    start_pool(work);
    for (size_t size = 12000; size <= 80000; size += size / 5)
        for (int chosen = 0; chosen < THREADS; chosen++) {
            jobs[chosen] = size;
            for (int i = 0; i < THREADS; i++) sem_post(&turns[i]);
            for (int i = 0; i < THREADS; i++) sem_wait(&done);
        }
    return keeps_promise();
}
