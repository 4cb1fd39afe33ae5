// Fork handlers may allocate, whether they were registered before any constructor or late, and
// those of an unloaded plugin are forgotten.
#include "case.h"

static int calls;

static void handler(void) {
    churn(NULL);
    calls++;
}

static void register_handlers(void) { pthread_atfork(handler, handler, handler); }
BEFORE_CONSTRUCTORS(register_handlers);

static void count_calls(void) { CHECK(calls == 4, "%d handlers ran instead of 4", calls); }

int main(int argc, char **argv) {
    alarm(TIME_LIMIT);
    in_thread(churn, NULL);
    expect_started();
    register_handlers();
    MUST(dlclose(load(argv[1], 0)) == 0);
    in_child(count_calls);
    count_calls();
    return ok();
}
