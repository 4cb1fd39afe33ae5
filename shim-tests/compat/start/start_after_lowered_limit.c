// A program lowers its address-space or data limit while its heap is tiny, and then uses most of
// what is left. A generous limit does not keep mimalloc from starting.
#include "exhaustion.h"

static int resource;

static void under_tight_limit(void) {
    set_limit(resource, 192 * MIB);
    exhaust_and_recover(192 * MIB, 100 * KIB);
}

static void under_generous_limit(void) {
    set_limit(resource, 2048 * MIB);
    warm_up();
    MUST(malloc(1500 * MIB));
}

int main(void) {
    int resources[] = {RLIMIT_AS, RLIMIT_DATA};
    expect_not_started();
    for (size_t i = 0; i < COUNT(resources); i++) {
        resource = resources[i];
        in_child(under_tight_limit);
        in_child(under_generous_limit);
    }
    return ok();
}
