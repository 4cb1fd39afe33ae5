// Wraps malloc and puts a header before each block, so the next allocator sees other addresses.
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

static void *(*next_malloc)(size_t);
static void (*next_free)(void *);

void *malloc(size_t size) {
    if (!next_malloc) next_malloc = dlsym(RTLD_NEXT, "malloc"), next_free = dlsym(RTLD_NEXT, "free");
    size_t *header = next_malloc(size + 16);
    *header = size;
    return header + 2;
}

size_t malloc_usable_size(void *block) { return block ? ((size_t *)block)[-2] : 0; }

void free(void *block) {
    if (block) next_free((size_t *)block - 2);
}

void *calloc(size_t count, size_t size) { return memset(malloc(count * size), 0, count * size); }

void *realloc(void *block, size_t size) {
    size_t old = malloc_usable_size(block);
    void *moved = malloc(size);
    if (block) memcpy(moved, block, old < size ? old : size);
    free(block);
    return moved;
}
