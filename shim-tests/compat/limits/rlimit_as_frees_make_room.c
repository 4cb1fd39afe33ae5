// What a program frees after it has lowered its limit makes room for its own mappings.
#include "case.h"

int main(void) {
    static void *blocks[200];
    warm_up();
    for (size_t i = 0; i < COUNT(blocks); i++) MUST(blocks[i] = malloc(MIB));
    set_limit(RLIMIT_AS, 300 * MIB);
    for (size_t i = 0; i < COUNT(blocks); i++) free(blocks[i]);
    MUST(mallinfo2().arena < 32 * MIB);
    MUST(mmap(NULL, 200 * MIB, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != MAP_FAILED);
    return ok();
}
