// malloc is no cancellation point, not even when mimalloc starts or the heap grows inside it.
#include "case.h"

static int got_through;

static void *cross(void *result) {
    pthread_cancel(pthread_self());
    warm_up();
    free_chain(new_chain(500, 48 * MIB));
    malloc_trim(0);
    got_through = 1;
    pthread_testcancel();
    return result;
}

int main(void) {
    alarm(TIME_LIMIT);
    expect_not_started();
    MUST(in_thread(cross, NULL) == PTHREAD_CANCELED);
    CHECK(got_through, "the thread was cancelled inside the allocator");
    warm_up();
    return ok();
}
