// A secondary thread calls exit while the main thread and others allocate, start and end.
#include "case.h"

static sem_t thread_started;
static int threads_before_exit;

static void *announce_and_churn(void *result) {
    sem_post(&thread_started);
    return churn(result);
}

static void *start_threads(void *result) {
    for (;;) in_thread(announce_and_churn, NULL);
    return result;
}

static void *leave(void *result) {
    for (int i = 0; i < threads_before_exit; i++) sem_wait(&thread_started);
    exit(0);
}

static void use_heap(void) {
    churn(NULL);
    // Another thread may be half-way through starting mimalloc, and glibc serves until it is done.
    while (window_end && !mimalloc_serves()) usleep(1000);
    churn(NULL);
}

static void race(void) {
    sem_init(&thread_started, 0, 0);
    atexit(use_heap);
    start_thread(start_threads, NULL);
    start_thread(leave, NULL);
    for (;;) churn(NULL);
}

int main(void) {
    for (int round = 0; round < 15; round++) threads_before_exit = round % 3, in_child(race);
    return ok();
}
