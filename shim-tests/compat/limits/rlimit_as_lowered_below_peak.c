// A program that once held 512 MiB, and has freed it, limits itself to 256 MiB of address space
// and can still start a thread and allocate a large block.
#include "case.h"

int main(void) {
    static void *blocks[512];
    warm_up();
    for (size_t i = 0; i < COUNT(blocks); i++) MUST(blocks[i] = malloc(MIB));
    for (size_t i = 0; i < COUNT(blocks); i++) free(blocks[i]);
    set_limit(RLIMIT_AS, 256 * MIB);
    in_thread(churn, NULL);
    MUST(malloc(64 * MIB));
    return ok();
}
