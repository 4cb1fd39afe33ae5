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
void *calloc(size_t count, size_t size) { return NEXT(calloc)(count, size); }
void *realloc(void *block, size_t size) { return NEXT(realloc)(block, size); }
void *memalign(size_t alignment, size_t size) { return NEXT(memalign)(alignment, size); }
void free(void *block) { NEXT(free)(block); }
