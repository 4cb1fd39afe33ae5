// Threads begin while the heap grows, so the allocator's records of them lie all over it. They end
// together, and then the main thread frees all that they allocated.
#include "footprint.h"

static pthread_t threads[400];
static struct blocks made[COUNT(threads)];
static pthread_barrier_t end;

static void *produce(void *number) {
    made[(long)number] = fill(MIB / 2, 200);
    sem_post(&job_done);
    pthread_barrier_wait(&end);
    return NULL;
}

int main(void) {
    sem_init(&job_done, 0, 0);
    pthread_barrier_init(&end, NULL, COUNT(threads) + 1);
    for (size_t i = 0; i < COUNT(threads); i++, sem_wait(&job_done))
        if (pthread_create(&threads[i], NULL, produce, (void *)i)) abort();
    pthread_barrier_wait(&end);
    for (size_t i = 0; i < COUNT(threads); i++) pthread_join(threads[i], NULL);
    await_being_alone();
    for (size_t i = 0; i < COUNT(threads); i++) release(made[i], 0);
    return keeps_promise();
}
