#include <malloc.h>
#include <stdlib.h>

void *double_it(void *block, size_t size) {
    if (malloc_usable_size(block) < size) return NULL;
    return reallocarray(realloc(block, size + size / 2), size, 2);
}

void *make(size_t size, int way) {
    switch (way) {
    case 0: return malloc(size);
    case 1: return calloc(size, 1);
    case 2: return aligned_alloc(16, size);
    default: return realloc(NULL, size);
    }
}
