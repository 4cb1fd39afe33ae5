// Defines the malloc family in terms of take(), give_back() and size_of(), which the file that
// includes this supplies.
#pragma once
#include "case.h"

static void *take(size_t alignment, size_t size);
static void give_back(void *block);
static size_t size_of(void *block);

void *malloc(size_t size) { return take(16, size); }

void free(void *block) {
    if (block) give_back(block);
}

void *calloc(size_t count, size_t size) {
    void *block = take(16, count * size);
    return block ? memset(block, 0, count * size) : NULL;
}

void *realloc(void *old, size_t size) {
    void *block = take(16, size);
    if (block && old) memcpy(block, old, size_of(old) < size ? size_of(old) : size), give_back(old);
    return block;
}

#ifndef ONLY_THE_FOUR_REQUIRED
void *memalign(size_t alignment, size_t size) { return take(alignment, size); }
void *aligned_alloc(size_t alignment, size_t size) { return take(alignment, size); }
int posix_memalign(void **block, size_t alignment, size_t size) {
    return (*block = take(alignment, size)) ? 0 : ENOMEM;
}
size_t malloc_usable_size(void *block) { return block ? size_of(block) : 0; }
#endif
