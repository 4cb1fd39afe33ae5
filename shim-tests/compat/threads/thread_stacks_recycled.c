// Detached threads with thread-local data from a plugin come and go. glibc frees their tables
// after the last destructor has run, and memory stays flat.
#include <semaphore.h>

#include "case.h"

static char *(*storage)(void);
static sem_t finished;

static void *use_storage(void *result) {
    MUST(holds_only(storage(), 20000, 0));
    memset(storage(), 1, 20000);
    // glibc frees this text too once the destructors have run.
    MUST(strerror(-1));
    sem_post(&finished);
    return result;
}

int main(int argc, char **argv) {
    warm_up();
    storage = dlsym(load(argv[1], 0), "storage");
    sem_init(&finished, 0, 0);
    long before = resident_mib();
    for (int round = 0; round < 250; round++) {
        for (int i = 0; i < 12; i++) pthread_detach(start_thread(use_storage, NULL));
        for (int i = 0; i < 12; i++) sem_wait(&finished);
    }
    expect_resident_to_fall(before + 24, NULL);
    return ok();
}
