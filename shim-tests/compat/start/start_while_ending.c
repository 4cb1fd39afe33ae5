// mimalloc may start as a thread or the process ends, and the blocks of the thread that started it
// outlive that thread.
#include "case.h"

static void *left_behind;

static void cross(void *value) {
    left_behind = new_chain(100, 3 * MIB);
    expect_started();
}

static void *cross_in_destructor(void *result) {
    pthread_key_t key;
    MUST(pthread_key_create(&key, cross) == 0 && pthread_setspecific(key, &key) == 0);
    return result;
}

static void as_thread_ends(void) {
    in_thread(cross_in_destructor, NULL);
    // The next thread gets the same stack, and so the same identity.
    in_thread(churn, in_thread(free_chain, left_behind));
    in_child(warm_up);
    warm_up();
    exit(0);
}

static void as_process_ends(void) {
    atexit(warm_up);
    exit(0);
}

int main(void) {
    expect_not_started();
    in_child(as_thread_ends);
    in_child(as_process_ends);
    return ok();
}
