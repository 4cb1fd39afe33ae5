// Running out of memory under a limit.
#pragma once
#include "case.h"

// Most of the limit can be had in blocks of `size`, the end is ENOMEM, and after everything is
// freed one block of more than half the limit fits.
static inline void exhaust_and_recover(size_t limit, size_t size) {
    void *first = NULL, **link = &first;
    size_t total = 0;
    for (errno = 0; (*link = malloc(size)); link = *link) total += size;
    CHECK(errno == ENOMEM, "ran out with errno %d", errno);
    CHECK(total >= limit / 10 * 7 && total <= limit, "ran out after %zu of %zu MiB", total / MIB,
          limit / MIB);
    free_chain(first);
    void *large = malloc(limit / 10 * 6);
    CHECK(large, "%zu MiB refused after freeing %zu MiB", limit / 10 * 6 / MIB, total / MIB);
    free(large);
}
