// Hands a block from malloc to a function that only the linked allocator defines, or defines its own way.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void *rallocx(void *block, size_t size, int flags);

int main(void) {
    free(malloc(2 << 20));
    char *text = strcpy(malloc(100), "kept");
#if JEMALLOC
    puts(rallocx(text, 8000, 0));
#else
    puts(reallocarray(text, 1000, 8));
#endif
}
