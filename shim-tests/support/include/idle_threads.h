// Threads that allocate 96 MiB between them and then wait.
#pragma once
#include "case.h"

enum { THREADS = 4, HELD_MIB = 96 };
static void *chains[THREADS];
static pthread_t holders[THREADS];
static pthread_barrier_t step;

static void *hold(void *slot) {
    size_t sizes[THREADS] = {256, 2048, 16 * KIB, 64 * KIB};
    *(void **)slot = new_chain(sizes[(void **)slot - chains], HELD_MIB * MIB / THREADS);
    pthread_barrier_wait(&step);
    pthread_barrier_wait(&step);
    return NULL;
}

static inline void start_holders(void) {
    pthread_barrier_init(&step, NULL, THREADS + 1);
    for (int i = 0; i < THREADS; i++) holders[i] = start_thread(hold, &chains[i]);
    pthread_barrier_wait(&step);
}

static inline void end_holders(void) {
    pthread_barrier_wait(&step);
    for (int i = 0; i < THREADS; i++) join(holders[i]);
}

static inline void free_their_blocks(void) {
    for (int i = 0; i < THREADS; i++) free_chain(chains[i]);
}

static inline void expect_about(long mib, size_t before, size_t now, const char *when) {
    long found = ((long)now - (long)before) / (long)MIB;
    CHECK(found >= mib - 4 && found <= mib + mib / 8 + 4, "%s: %ld MiB instead of %ld", when, found, mib);
}
