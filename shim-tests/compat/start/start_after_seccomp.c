// A program installs a strict filter while its heap is tiny, and only then grows it.
#include "filter.h"

int main(void) {
    struct sock_filter rules[] = {LOAD(nr), THREAD_CALLS, ONLY_MEMORY_CALLS};
    expect_not_started();
    install(FILTER(rules));
    in_thread(grow_and_shrink, grow_and_shrink(NULL));
    expect_started();
    return ok();
}
