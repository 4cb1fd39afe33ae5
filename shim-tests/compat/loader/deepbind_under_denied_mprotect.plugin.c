#include <stdlib.h>

void release(void *block) { free(realloc(block, 100)); }
