// A library that frees its caller's blocks.
#include <malloc.h>
#include <stdlib.h>

void release_block(void *block) {
    free(realloc(block, 64));
    __asm__ volatile("");
}
