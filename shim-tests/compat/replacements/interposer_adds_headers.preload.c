#include "headed.h"

static void *obtain(size_t size) {
    static void *(*next)(size_t);
    // Before glibc 2.34, dlsym calls calloc, and copes if that fails.
    static volatile int lookups;
    if (!next && !lookups++) next = dlsym(RTLD_NEXT, "malloc");
    return next ? next(size) : NULL;
}

static void release(void *memory, size_t size) {
    static void (*next)(void *);
    if (!next) next = dlsym(RTLD_NEXT, "free");
    next(memory);
}
