// A child forked by a secondary thread frees the blocks of threads that it did not inherit, from
// new threads that reuse their stacks, and then forks in its turn.
#include "case.h"

enum { THREADS = 4 };
static void *chains[THREADS];
static pthread_barrier_t ready;

static void *allocate_for_ever(void *slot) {
    *(void **)slot = new_chain(96, 2 * MIB);
    pthread_barrier_wait(&ready);
    for (;;) free_chain(new_chain(96, 64 * KIB)), usleep(100);
    return NULL;
}

static void *inherit(void *chain) {
    void *own = new_chain(96, MIB);
    free_chain(chain);
    return churn(free_chain(own));
}

static void child(void) {
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++) threads[i] = start_thread(inherit, chains[i]);
    for (int i = 0; i < THREADS; i++) join(threads[i]);
    malloc_trim(0);
    MUST(mallinfo2().arena < 1024 * MIB);
    in_child(warm_up);
}

static void *fork_often(void *result) {
    for (int round = 0; round < 10; round++) in_child(child);
    return result;
}

int main(void) {
    warm_up();
    pthread_barrier_init(&ready, NULL, THREADS + 1);
    for (int i = 0; i < THREADS; i++) start_thread(allocate_for_ever, &chains[i]);
    pthread_barrier_wait(&ready);
    in_thread(fork_often, NULL);
    return ok();
}
