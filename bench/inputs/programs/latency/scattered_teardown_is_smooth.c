// Freeing a large heap in random order, as a hash table does at its end, has no stalls.
#include "latency.h"

int main(void) {
    enum { COUNT = 2000000, BATCH = 250 };
    void **blocks = new_table(COUNT);
    for (long i = 0; i < COUNT; i++) {
        long other = next_random() % (i + 1);
        blocks[i] = blocks[other];
        blocks[other] = filled(32 + i * 37 % 224);
    }
    long stalls = 0;
    for (long i = 0; i < COUNT; i += BATCH) {
        double before = thread_cpu_ms();
        for (long k = i; k < i + BATCH; k++) free(blocks[k]);
        stalls += thread_cpu_ms() - before > 2;
    }
    return print_figure(stalls);
}
