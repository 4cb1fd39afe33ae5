// Looks each function up on first use, as tracing tools do.
#include <dlfcn.h>
#include <malloc.h>
#include <stdlib.h>

#define NEXT(name) ({ \
    static __typeof__(name) *next; \
    if (!next) next = dlsym(RTLD_NEXT, #name); \
    next; \
})

void *malloc(size_t size) { return NEXT(malloc)(size); }
void *realloc(void *block, size_t size) { return NEXT(realloc)(block, size); }
void *memalign(size_t alignment, size_t size) { return NEXT(memalign)(alignment, size); }
void free(void *block) { NEXT(free)(block); }

// Before glibc 2.34, dlsym calls calloc, and copes if that fails.
void *calloc(size_t count, size_t size) {
    static void *(*next)(size_t, size_t);
    static volatile int lookups;
    if (!next && !lookups++) next = dlsym(RTLD_NEXT, "calloc");
    return next ? next(count, size) : NULL;
}
