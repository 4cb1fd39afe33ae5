// The main thread frees all that other threads allocated, one size after another. It adopts some of
// their pages on the way, and each that it kept would pin a huge page.
#include "footprint.h"

static struct blocks made[40];

static void *produce(void *number) {
    made[(long)number] = fill(8 * MIB, 144 + 48 * (long)number);
    return NULL;
}

int main(void) {
    run_threads(COUNT(made), produce);
    await_being_alone();
    for (size_t i = 0; i < COUNT(made); i++) release(made[i], 0);
    return keeps_promise();
}
