// glibc sets its heap up without a lock, trusting that the first call comes before the second
// thread. Threads may still make their first huge allocation, or malloc_trim, all at once.
#include "case.h"

enum { THREADS = 2 };
static int arrived, round_number;

static void *reach(void *result) {
    __atomic_add_fetch(&arrived, 1, __ATOMIC_ACQ_REL);
    for (long spins = 0; __atomic_load_n(&arrived, __ATOMIC_ACQUIRE) < THREADS; spins++)
        if (spins > 200000) sched_yield();
    round_number % 2 ? (void)malloc_trim(0) : free(malloc(64 * MIB));
    return result;
}

static void race(void) {
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++) threads[i] = start_thread(reach, NULL);
    for (int i = 0; i < THREADS; i++) join(threads[i]);
}

int main(void) {
    for (round_number = 0; round_number < 100; round_number++) in_child(race);
    return ok();
}
