// A program whose own malloc works only once its constructor has run.
#include <stdlib.h>
#include <string.h>

static char pool[1 << 20] __attribute__((aligned(16))), *next;

__attribute__((constructor)) static void set_up(void) { next = pool; }

void *malloc(size_t size) {
    if (!next) abort();
    return (next += (size + 15) & ~15) - ((size + 15) & ~15);
}
void *calloc(size_t count, size_t size) { return malloc(count * size); }
void *realloc(void *old, size_t size) { return old ? memmove(malloc(size), old, size) : malloc(size); }
void free(void *block) {}

int main(void) { return malloc(1) == NULL; }
