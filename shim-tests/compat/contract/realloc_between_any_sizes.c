// A block keeps its contents when it is resized between tiny and huge, whatever made it.
#include "case.h"

int main(void) {
    size_t sizes[] = {1, 1000, 130 * KIB, 5 * MIB, 32 * MIB - 1, 32 * MIB, 70 * MIB};
    size_t alignments[] = {16, 4 * KIB, 64 * KIB, 2 * MIB};
    warm_up();
    for (size_t pair = 0; pair < COUNT(sizes) * COUNT(sizes); pair++) {
        size_t from = sizes[pair / COUNT(sizes)], to = sizes[pair % COUNT(sizes)];
        size_t kept = from < to ? from : to, edge = kept < 4096 ? kept : 4096;
        char *block = filled(memalign(alignments[pair % COUNT(alignments)], from), edge, pair);
        memset(block + kept - edge, pair, edge);
        MUST((block = realloc(block, to)) && malloc_usable_size(block) >= to);
        CHECK(holds_only(block, edge, pair) && holds_only(block + kept - edge, edge, pair),
              "data lost from %zu to %zu bytes", from, to);
        block[to - 1] = 1;
        free(block);
    }
    return ok();
}
