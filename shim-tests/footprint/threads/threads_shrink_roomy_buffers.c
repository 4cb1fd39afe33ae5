// Threads each take room for the worst case, as for a compressor's output, fill a little and give the rest back.
// What stays is dense, so each new buffer gets huge pages. The threads must not all spend the same budget:
// neither the one that any process has, nor the one that a large heap earns.
#include "footprint.h"

enum { THREADS = 24, TURNS = 10 };
static pthread_barrier_t all_here;

static void *compress(void *unused) {
    void *output = NULL;
    for (int turn = 0; turn < TURNS; turn++) {
        free(output);
        pthread_barrier_wait(&all_here);
        output = realloc(use(64 * MIB, 4 * MIB), 4 * MIB);
        pthread_barrier_wait(&all_here);
    }
    return unused;
}

static void job(size_t heap) {
    fill(heap, 1000);
    pthread_barrier_init(&all_here, NULL, THREADS);
    run_threads(THREADS, compress);
}

int main(void) { return FOR_SIZES(job, 8 * MIB, 400 * MIB); }
