// Many threads cross the moment at which mimalloc starts together, and swap blocks as they go.
#include "case.h"

enum { THREADS = 6 };
static pthread_barrier_t go;
static void *mailbox[16];

static void *swap_blocks(void *result) {
    pthread_barrier_wait(&go);
    for (size_t i = 0; i < 600; i++) {
        size_t slot = i % COUNT(mailbox), size = 100 + 200 * slot;
        void *other = __atomic_exchange_n(&mailbox[slot], new_block(size, slot), __ATOMIC_ACQ_REL);
        CHECK(!other || holds_only(other, size, slot), "a block was damaged");
        free(i % 2 ? other : realloc(other, 50));
    }
    return result;
}

static void race(void) {
    pthread_t threads[THREADS];
    expect_not_started();
    pthread_barrier_init(&go, NULL, THREADS);
    for (int i = 0; i < THREADS; i++) threads[i] = start_thread(swap_blocks, NULL);
    for (int i = 0; i < THREADS; i++) join(threads[i]);
    expect_started();
}

int main(void) {
    for (int round = 0; round < 40; round++) in_child(race);
    return ok();
}
