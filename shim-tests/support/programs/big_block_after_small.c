// Fills the top of glibc's heap with small blocks, and then uses a block of 1 MB 1,000 times.
#include <malloc.h>
#include <stdlib.h>
#include <string.h>

static void *volatile kept;

int main(void) {
    for (size_t total = 0; total < 8 << 20 || mallinfo2().keepcost > 256 << 10; total += 4000)
        kept = malloc(4000);
    for (int round = 0; round < 1000; round++) {
        kept = memset(malloc(1000000), 1, 1000000);
        free(kept);
    }
    return 0;
}
