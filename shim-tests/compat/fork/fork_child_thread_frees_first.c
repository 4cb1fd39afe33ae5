// In a forked child, a new thread that has a lost thread's stack frees that thread's blocks before
// it allocates anything, while the main thread allocates.
#include "case.h"

static void *blocks[40000];
static pthread_barrier_t both;

static void *allocate_and_wait(void *result) {
    for (size_t i = 0; i < COUNT(blocks); i++) blocks[i] = malloc(32 + 16 * (i % 40));
    for (size_t i = 0; i < COUNT(blocks); i += 7) blocks[i] = (free(blocks[i]), NULL);
    pthread_barrier_wait(&both);
    pause();
    return result;
}

static volatile int freeing;

static void *free_all(void *result) {
    freeing = 1;
    for (size_t i = 0; i < COUNT(blocks); i++) free(blocks[i]);
    return result;
}

static void allocate_and_check(void) {
    static size_t *fresh[30000];
    for (size_t i = 0; i < COUNT(fresh); i++) fresh[i] = malloc(32 + 16 * (i % 40)), *fresh[i] = i;
    for (size_t i = 0; i < COUNT(fresh); i++) MUST(*fresh[i] == i);
}

static void child(void) {
    pthread_t thread = start_thread(free_all, NULL);
    while (!freeing) sched_yield();
    allocate_and_check();
    join(thread);
    allocate_and_check();
}

int main(void) {
    warm_up();
    pthread_barrier_init(&both, NULL, 2);
    start_thread(allocate_and_wait, NULL);
    pthread_barrier_wait(&both);
    for (int i = 0; i < 10; i++) in_child(child);
    return ok();
}
