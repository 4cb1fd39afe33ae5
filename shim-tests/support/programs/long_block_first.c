// glibc calls calloc for each new thread. That alone starts no mimalloc in a program of long blocks.
#include "case.h"

int main(void) {
    void *block = new_block(4 * MIB, 1);
    MUST(is_mimallocs(block) && !is_mimallocs(calloc(1, 300)));
    for (int i = 0; i < 64; i++) MUST((block = calloc(1, 300)) && holds_only(block, 300, 0));
    MUST(is_mimallocs(block));
    return ok();
}
