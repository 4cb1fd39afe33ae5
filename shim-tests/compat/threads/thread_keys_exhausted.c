// After a program has taken every thread key, its threads still leave no memory behind.
#include "case.h"

static void *allocate(void *result) {
    for (size_t size = 16; size <= 64 * KIB; size *= 2) free(new_block(size, 1));
    return result;
}

int main(void) {
    pthread_key_t key;
    while (pthread_key_create(&key, NULL) == 0) {}
    in_thread(churn, NULL);
    long before = resident_mib();
    for (int i = 0; i < 1000; i++) in_thread(allocate, NULL);
    CHECK(resident_mib() - before < 32, "threads left %ld MiB behind", resident_mib() - before);
    return ok();
}
