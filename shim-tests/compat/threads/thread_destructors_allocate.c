// Threads may allocate in every round of key destructors, the last included, and leave no memory
// behind.
#include <limits.h>

#include "case.h"

static pthread_key_t key;

static void destroy(void *rounds_left) {
    for (size_t size = 16; size <= 32 * KIB; size *= 2) free(new_block(size, 1));
    pthread_setspecific(key, (char *)rounds_left - 1);
}

static void *leave_a_value(void *block) {
    free(block);
    pthread_setspecific(key, (void *)PTHREAD_DESTRUCTOR_ITERATIONS);
    return NULL;
}

int main(void) {
    warm_up();
    MUST(pthread_key_create(&key, destroy) == 0);
    long before = resident_mib();
    for (int i = 0; i < 1000; i++) in_thread(leave_a_value, i % 2 ? malloc(10) : NULL);
    CHECK(resident_mib() - before < 32, "threads left %ld MiB behind", resident_mib() - before);
    return ok();
}
