// A program may wrap clock_gettime and pthread_mutex_lock with code that allocates under a lock, as
// tracers do: the allocator calls neither wrapper.
#include "case.h"

#include <sys/syscall.h>
#include <time.h>

static int inside;

static void trace(void) {
    static void *note;
    CHECK(!inside++, "the allocator called the program's wrapper");
    free(note);
    note = malloc(200000);
    inside--;
}

int clock_gettime(clockid_t clock, struct timespec *now) {
    trace();
    return syscall(SYS_clock_gettime, clock, now);
}

int pthread_mutex_lock(pthread_mutex_t *mutex) {
    trace();
    while (pthread_mutex_trylock(mutex)) sched_yield();
    return 0;
}

int main(void) {
    struct timespec now;
    for (int i = 0; i < 500; i++) {
        void *block = malloc(300000);
        clock_gettime(CLOCK_MONOTONIC, &now);
        free(block);
    }
    expect_started();
    return ok();
}
