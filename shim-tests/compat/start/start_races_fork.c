// A fork may fall at any point of another thread's starting mimalloc. Parent and child both end up
// on it.
#include "case.h"

static int delay, go;
static _Atomic int is_waiting;

static void *cross(void *result) {
    is_waiting = 1;
    while (!__atomic_load_n(&go, __ATOMIC_ACQUIRE)) sched_yield();
    for (volatile int i = 0; i < delay; i++) {}
    for (int i = 0; i < 40; i++) free(malloc(60 * KIB));
    return result;
}

static void race(void) {
    expect_not_started();
    pthread_t thread = start_thread(cross, NULL);
    while (!is_waiting) sched_yield();
    __atomic_store_n(&go, 1, __ATOMIC_RELEASE);
    for (volatile int i = 0; i < -delay; i++) {}
    in_child(warm_up);
    join(thread);
    warm_up();
}

int main(void) {
    for (delay = -150000; delay < 30000; delay += 3000) in_child(race);
    return ok();
}
