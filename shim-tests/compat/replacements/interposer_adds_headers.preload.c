#include "headed.h"

static void *obtain(size_t size) {
    static void *(*next)(size_t);
    if (!next) next = dlsym(RTLD_NEXT, "malloc");
    return next(size);
}

static void release(void *memory, size_t size) {
    static void (*next)(void *);
    if (!next) next = dlsym(RTLD_NEXT, "free");
    next(memory);
}
