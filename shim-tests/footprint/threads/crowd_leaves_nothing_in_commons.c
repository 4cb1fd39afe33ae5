// Each thread of a crowd takes one block of its own size from the pages that they share, while the
// heap grows. They end, and then the main thread frees everything.
#include "footprint.h"

#define CROWD 20
#define SIZES 28
static pthread_t threads[CROWD + SIZES];
static void *blocks[COUNT(threads)];
static struct blocks between[COUNT(threads)];
static pthread_barrier_t end;

static void *take_one(void *number) {
    long class = (long)number < CROWD ? 0 : (long)number - CROWD;
    blocks[(long)number] = filled(class < 8 ? 16 + 16 * class : (160 + 32 * (class % 4)) << (class - 8) / 4);
    sem_post(&job_done);
    pthread_barrier_wait(&end);
    return NULL;
}

int main(void) {
    // A round clears the commons too, so one begins now and the next is far off.
    spike(16 * MIB, 1000);
    sem_init(&job_done, 0, 0);
    pthread_barrier_init(&end, NULL, COUNT(threads) + 1);
    for (size_t i = 0; i < COUNT(threads); i++, sem_wait(&job_done)) {
        between[i] = fill(2 * MIB, 1000);
        if (pthread_create(&threads[i], NULL, take_one, (void *)i)) abort();
    }
    pthread_barrier_wait(&end);
    for (size_t i = 0; i < COUNT(threads); i++) pthread_join(threads[i], NULL);
    for (size_t i = 0; i < COUNT(threads); i++) free(blocks[i]);
    for (size_t i = 0; i < COUNT(threads); i++) release(between[i], 0);
    // glibc keeps much of this heap, which would make the promise too easy.
    return resident_at_most(40);
}
