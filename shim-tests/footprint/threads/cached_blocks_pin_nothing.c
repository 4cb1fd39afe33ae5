// Threads each free a few scattered blocks of every size, which they keep for requests that never
// come. Half of them then sleep, and half exit. Each kept block would pin a kernel page.
#include "footprint.h"

enum { THREADS = 200, EACH = 8, SIZES = 8, STEP = 128 };
static struct blocks heaps[SIZES];

static void job(void) {
    for (int i = 0; i < SIZES; i++) {
        for (int j = 0; j < 2; j++) free(filled(STEP * (i + 1)));
        for (int j = 0; j < EACH; j++) {
            void **slot = heaps[i].at + next_random() % heaps[i].count;
            free(*slot), *slot = NULL;
        }
    }
}

static uint64_t seed = 1;
static void seeded_job(void) { random_state += seed += 7919, job(); }
static void *job_and_exit(void *unused) { return seeded_job(), unused; }

int main(void) {
    for (int i = 0; i < SIZES; i++) heaps[i] = fill(24 * MIB, STEP * (i + 1));
    park_threads(THREADS / 2, seeded_job);
    for (int i = 0; i < THREADS / 2; i++) run_threads(1, job_and_exit), park_threads(1, seeded_job);
    for (int i = 0; i < SIZES; i++) release(heaps[i], 0);
    return resident_at_most(20);
}
