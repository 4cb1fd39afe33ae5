// A cache of 2 GiB that is nearly full replaces objects at random, with no stalls.
#include "latency.h"

int main(void) {
    enum { SIZE = 240, TURNS = 8000000, BATCH = 250 };
    struct blocks cache = shuffled(use_blocks(2048 * MIB, SIZE, 1));
    for (size_t kept = cache.count / 100 * 99; cache.count > kept;) free(cache.at[--cache.count]);
    long stalls = 0;
    for (long turn = 0; turn < TURNS; turn += BATCH) {
        double before = thread_cpu_ms();
        for (int i = 0; i < BATCH; i++) {
            void **object = cache.at + next_random() % cache.count;
            free(*object);
            *object = use(SIZE, 1);
        }
        stalls += thread_cpu_ms() - before > 2;
    }
    return print_figure(stalls);
}
