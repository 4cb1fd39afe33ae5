// A thread owns many pages, which another empties. It moves on to a new size, and must reuse them even
// though nothing may go back to the kernel.
#include "footprint.h"

static struct blocks first;

static void *free_the_rest(void *unused) {
    for (size_t i = 1; i < first.count; i += 2) free(first.at[i]);
    return unused;
}

int main(void) {
    keep_until_trimmed();
    first = fill(400 * MIB, 200);
    for (size_t i = 0; i < first.count; i += 2) free(first.at[i]);
    run_threads(1, free_the_rest);
    fill(400 * MIB, 1000);
    return keeps_promise();
}
