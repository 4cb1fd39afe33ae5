// A secondary thread calls exit while the main thread and others allocate, start and end.
#include "case.h"

static void *start_threads(void *result) {
    for (;;) in_thread(churn, NULL);
    return result;
}

static void *leave(void *result) {
    usleep(2000);
    exit(0);
}

static void use_heap(void) {
    churn(NULL);
    // Another thread may be half-way through starting mimalloc, and glibc serves until it is done.
    while (window_end && !mimalloc_serves()) usleep(1000);
    churn(NULL);
}

static void race(void) {
    atexit(use_heap);
    start_thread(start_threads, NULL);
    start_thread(leave, NULL);
    for (;;) churn(NULL);
}

int main(void) {
    for (int round = 0; round < 15; round++) in_child(race);
    return ok();
}
