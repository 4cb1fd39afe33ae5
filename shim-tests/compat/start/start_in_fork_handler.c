// mimalloc may start inside any of the three fork handlers, or in a child of vfork.
#include "case.h"

static int which;

static void cross(void) { churn(NULL); }

static void *idle(void *result) {
    for (;;) pause();
    return result;
}

static void use_heap_in_threads(void) {
    warm_up();
    in_thread(churn, NULL);
}

static void fork_with_handler(void) {
    pthread_atfork(which == 0 ? cross : NULL, which == 1 ? cross : NULL, which == 2 ? cross : NULL);
    start_thread(idle, NULL);
    expect_not_started();
    for (int round = 0; round < 2; round++) in_child(use_heap_in_threads), use_heap_in_threads();
}

int main(void) {
    for (which = 0; which < 3; which++) in_child(fork_with_handler);
    expect_not_started();
    pid_t child = vfork();
    if (child == 0) cross(), _exit(0);
    expect_success(child);
    use_heap_in_threads();
    return ok();
}
