// Allocates from 2,048 stacks, each over 200 frames deep.
#include <stdlib.h>

void *volatile sink;

__attribute__((noinline)) void descend(int depth) {
    if (depth == 0) free(sink = malloc(64));
    if (depth > 0) descend(depth - 1);
    if (depth > 0 && depth <= 11) descend(depth - 1);
    sink = NULL;
}

int main(void) { descend(220); }
