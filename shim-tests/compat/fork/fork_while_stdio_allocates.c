// fork completes while one thread flushes all streams and another, holding a stream's
// lock, allocates: the heap's locks are taken after the stream list's lock.
#include "case.h"

static sem_t stream_locked;
static volatile pid_t flushing, forking;

static void *allocate_holding(void *stream) {
    flockfile(stream);
    sem_post(&stream_locked);
    await_blocked(&forking);
    free(malloc(100000));
    funlockfile(stream);
    return NULL;
}

static void *flush_all(void *result) {
    flushing = gettid();
    fflush(NULL);
    return result;
}

int main(void) {
    alarm(TIME_LIMIT);
    sem_init(&stream_locked, 0, 0);
    pthread_t holder = start_thread(allocate_holding, fopen("/dev/null", "r+"));
    sem_wait(&stream_locked);
    pthread_t flusher = start_thread(flush_all, NULL);
    await_blocked(&flushing);
    forking = gettid();
    pid_t child = fork();
    if (child == 0) _exit(0);
    expect_success(child);
    join(holder);
    join(flusher);
    return ok();
}
