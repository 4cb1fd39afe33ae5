// A few threads that have gone to sleep do not slow the calls of another.
#include "latency.h"

static void job(void) {
    for (size_t size = 11000; size < 80000; size += 6000) free(use(size, 1));
}

static double best_ms(void) {
    double best = 1e9;
    for (int round = 0; round < 15; round++) {
        double before = thread_cpu_ms();
        for (int turn = 0; turn < 30000; turn++) {
            void *volatile blocks[64];
            for (int i = 0; i < 64; i++) blocks[i] = malloc(48);
            for (int i = 0; i < 64; i++) free(blocks[i]);
        }
        double took = thread_cpu_ms() - before;
        if (took < best) best = took;
    }
    return best;
}

int main(void) {
    free(malloc(2 * MIB));
    filled(48);
    park_threads(1, job);
    double before = best_ms();
    park_threads(12, job);
    return print_figure(100 * best_ms() / before);
}
