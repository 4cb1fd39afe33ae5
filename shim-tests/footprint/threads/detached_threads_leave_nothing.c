// Thousands of detached threads that never allocate come and go. glibc frees old stacks' records in
// them after their exit handlers, which must not give them heaps that nothing ends.
#include "footprint.h"

enum { AT_ONCE = 32 };
static pthread_barrier_t started;

static void *serve(void *unused) {
    pthread_barrier_wait(&started);
    return unused;
}

int main(void) {
    use_small_blocks(4 * MIB);
    pthread_barrier_init(&started, NULL, AT_ONCE + 1);
    for (int round = 0; round < 150; round++, pthread_barrier_wait(&started), usleep(500))
        for (pthread_t thread, left = AT_ONCE; left--; pthread_detach(thread))
            if (pthread_create(&thread, NULL, serve, NULL)) abort();
    return resident_at_most(20);
}
