// A program with its own malloc. Built with -shared, it is an allocator to preload.
#include <stddef.h>
#include <string.h>

static _Alignas(16) char heap[1 << 24];
static size_t used;

void *malloc(size_t size) {
    size_t rounded = (size + 31) & ~(size_t)15;
    if (rounded < size || rounded > sizeof heap - used) return NULL;
    char *block = heap + used + 16;
    used += rounded;
    ((size_t *)block)[-1] = size;
    return block;
}

void free(void *block) { (void)block; }

void *calloc(size_t count, size_t size) { return malloc(count * size); }

void *realloc(void *old, size_t size) {
    void *block = malloc(size);
    size_t had = old ? ((size_t *)old)[-1] : 0;
    return block && old ? memcpy(block, old, had < size ? had : size) : block;
}

int main(void) { return malloc(1) == NULL; }
