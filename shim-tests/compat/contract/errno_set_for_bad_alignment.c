// Alignments and sizes that overflow fail with the right error, and posix_memalign stores nothing.
#include "case.h"

#define FAILS_WITH(error, call) \
    (errno = 0, CHECK(!(call) && errno == error, "%s: errno %d", #call, errno))

int main(void) {
    volatile size_t top_bit = SIZE_MAX / 2 + 1, most = SIZE_MAX;
    warm_up();
    FAILS_WITH(EINVAL, memalign(top_bit + 1, 8));
    FAILS_WITH(EINVAL, memalign(most, 8));
    FAILS_WITH(ENOMEM, memalign(top_bit / 2, 8));
    FAILS_WITH(ENOMEM, aligned_alloc(64, most - 63));
    FAILS_WITH(ENOMEM, calloc(top_bit, 2));
    FAILS_WITH(ENOMEM, calloc((size_t)1 << 32, top_bit >> 31));
    FAILS_WITH(ENOMEM, reallocarray(NULL, top_bit + 1, 2));
    void *untouched = &untouched;
    MUST(posix_memalign(&untouched, top_bit, 8) == ENOMEM);
    MUST(posix_memalign(&untouched, 64, most - 10) == ENOMEM);
    MUST(untouched == &untouched);
    return ok();
}
