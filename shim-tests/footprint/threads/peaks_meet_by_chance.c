// Two queues go from small blocks to longer ones in step. Left to themselves they might have been out of
// step on glibc, whose peak is then a sixth lower, so the shim must not count on its quarter.
#include "footprint.h"

enum { LENGTH = 36000 };
static pthread_barrier_t in_step;

static void *run_queue(void *unused) {
    void **queue = new_table(LENGTH);
    for (size_t least = KIB; least <= 4 * KIB; least *= 2) {
        for (int i = 0; i < LENGTH; i++) {
            size_t low = next_random() % 4 ? least : 64ul << next_random() % 7;
            free(queue[i]);
            queue[i] = filled(low + next_random() % low);
        }
        pthread_barrier_wait(&in_step);
    }
    return unused;
}

int main(void) {
    pthread_barrier_init(&in_step, NULL, 2);
    run_threads(2, run_queue);
    return peak_at_most(beyond_glibc("peak", 125 * 5 / 6, 64));
}
