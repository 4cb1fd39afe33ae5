// A thread owns many pages, which another empties. It moves on to a new size, and must reuse them even
// though the program has asked to keep a gibibyte, or everything.
#include "footprint.h"

static struct blocks first;

static void *free_the_rest(void *unused) {
    for (size_t i = 1; i < first.count; i += 2) free(first.at[i]);
    return unused;
}

static void job(size_t kept) {
    mallopt(M_TRIM_THRESHOLD, kept);
    first = fill(400 * MIB, 200);
    for (size_t i = 0; i < first.count; i += 2) free(first.at[i]);
    run_threads(1, free_the_rest);
    fill(400 * MIB, 1000);
}

int main(void) { return FOR_SIZES(job, 1024 * MIB, UINT_MAX); }
