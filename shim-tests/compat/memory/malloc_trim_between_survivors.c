// malloc_trim gives back the gaps between the few blocks that survive, and leaves those intact.
#include "case.h"

int main(void) {
    mallopt(M_TRIM_THRESHOLD, -1); // Nothing goes back unasked.
    static void *blocks[32768];
    warm_up();
    long before = resident_mib();
    for (size_t i = 0; i < COUNT(blocks); i++) blocks[i] = new_block(3000, i / 256);
    for (size_t i = 0; i < COUNT(blocks); i++)
        if (i % 256) free(blocks[i]);
    malloc_trim(0);
    CHECK(resident_mib() - before < 32, "%ld MiB still resident", resident_mib() - before);
    for (size_t i = 0; i < COUNT(blocks); i += 256) MUST(holds_only(blocks[i], 3000, i / 256));
    return ok();
}
