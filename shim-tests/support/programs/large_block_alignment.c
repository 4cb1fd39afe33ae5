// A block with a mapping of its own starts at a cache line, and keeps its contents as it grows. Where
// the program has switched such mappings off, blocks are reused as they are on glibc.
#include "case.h"

int main(void) {
    warm_up();
    char *block = malloc(40 * MIB);
    CHECK((uintptr_t)block % 64 == 0, "it is at %p", block);
    block[40 * MIB - 1] = 7;
    MUST((block = realloc(block, 400 * MIB)) && block[40 * MIB - 1] == 7);
    free(block);

    MUST(mallopt(M_MMAP_MAX, 0));
    char *end = sbrk(0);
    for (int turn = 0; turn < 20; turn++) free(malloc(40 * MIB));
    CHECK((char *)sbrk(0) - end < MIB, "the heap grew by %td bytes", (char *)sbrk(0) - end);
    return ok();
}
