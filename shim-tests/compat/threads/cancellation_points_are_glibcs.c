// With a cancellation pending, no call of the heap's acts on it, except malloc_info when it writes.
#include <sys/prctl.h>

#include "case.h"

#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

static const char *volatile step;
static FILE *sink;

#define STEP(call) (step = #call, (void)(call))

static void *call_all(void *unused) {
    struct rlimit limit;
    void *block;
    int state;
    pthread_cancel(pthread_self());
    STEP(churn(NULL));
    STEP(free_chain(new_chain(500, 48 * MIB)));
    STEP(free(realloc(calloc(40, MIB), 50 * MIB)));
    STEP(free(memalign(4096, MIB)));
    STEP(posix_memalign(&block, 64, 100) || (free(block), 0));
    STEP(malloc_trim(0));
    STEP(mallopt(M_TRIM_THRESHOLD, MIB));
    STEP(mallinfo());
    STEP(malloc_stats());
    STEP(getrlimit(RLIMIT_AS, &limit) || setrlimit(RLIMIT_AS, &limit));
    STEP(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
    STEP(unshare(0));
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &state);
    STEP(malloc_stats());
    MUST(state == PTHREAD_CANCEL_ENABLE);
    pthread_setcancelstate(PTHREAD_CANCEL_ENABLE, &state);
    MUST(state == PTHREAD_CANCEL_DISABLE);
    STEP(malloc_info(0, sink));
    step = "the end";
    return unused;
}

int main(void) {
    sink = fopen("/dev/null", "w");
    setbuf(sink, NULL);
    warm_up();
    void *result = in_thread(call_all, NULL);
    CHECK(result == PTHREAD_CANCELED && !strcmp(step, "malloc_info(0, sink)"), "it stopped at %s", step);
    MUST(ftrylockfile(stderr) == 0);
    return ok();
}
