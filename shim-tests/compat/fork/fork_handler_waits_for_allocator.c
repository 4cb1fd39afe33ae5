// A library's prepare handler, registered before the first allocation, may wait for a
// lock whose holder is allocating: fork takes the heap's locks only after such handlers.
#include "case.h"

extern pthread_mutex_t *library_lock(void);

static sem_t locked;
static volatile pid_t forking;

static void *allocate_holding(void *result) {
    pthread_mutex_lock(library_lock());
    sem_post(&locked);
    await_blocked(&forking);
    free(malloc(100000));
    pthread_mutex_unlock(library_lock());
    return result;
}

int main(void) {
    alarm(TIME_LIMIT);
    sem_init(&locked, 0, 0);
    pthread_t holder = start_thread(allocate_holding, NULL);
    sem_wait(&locked);
    forking = gettid();
    pid_t child = fork();
    if (child == 0) _exit(0);
    expect_success(child);
    join(holder);
    return ok();
}
