// One filter covers threads that were running before it and threads started after it.
#include "filter.h"

static pthread_barrier_t step;

static void *old_thread(void *result) {
    churn(NULL);
    pthread_barrier_wait(&step);
    pthread_barrier_wait(&step);
    return grow_and_shrink(result);
}

int main(void) {
    struct sock_filter rules[] = {LOAD(nr), THREAD_CALLS, ONLY_MEMORY_CALLS};
    pthread_barrier_init(&step, NULL, 2);
    pthread_t old = start_thread(old_thread, NULL);
    pthread_barrier_wait(&step);
    expect_started();
    install(FILTER(rules));
    pthread_barrier_wait(&step);
    pthread_t young[] = {start_thread(grow_and_shrink, NULL), start_thread(churn, NULL)};
    join(old), join(young[0]), join(young[1]);
    return ok();
}
