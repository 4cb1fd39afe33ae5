// Workers that have lost their pages take just as many again, and sleep once more.
#include "footprint.h"

enum { THREADS = 400 };
static sem_t turns[THREADS], done;

static void start_pool(void *(*work)(void *)) {
    pthread_t thread;
    for (long i = 0; i < THREADS; i++)
        if (pthread_create(&thread, NULL, work, (void *)i)) abort();
}

static void *work(void *number) {
    for (;; sem_post(&done)) {
        sem_wait(&turns[(long)number]);
        spike(420000, 60000);
    }
}

int main(void) {
    use_small_blocks(2 * MIB);
    start_pool(work);
    for (int turn = 0; turn < 3 * THREADS; turn++) sem_post(&turns[turn % THREADS]), sem_wait(&done);
    return keeps_promise();
}
