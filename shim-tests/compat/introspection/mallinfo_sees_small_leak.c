// Leak checks compare mallinfo before and after: it shows a small leak, a large block, and no leak
// where there is none. The old function agrees with the new.
#include "case.h"

#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

static long in_use(void) {
    struct mallinfo2 wide = mallinfo2();
    struct mallinfo narrow = mallinfo();
    MUST(narrow.uordblks == (int)wide.uordblks && narrow.hblkhd == (int)wide.hblkhd);
    return wide.uordblks + wide.hblkhd;
}

int main(void) {
    warm_up();
    size_t sizes[] = {2000, 100 * KIB, 3 * MIB, 40 * MIB};
    for (size_t i = 0; i < COUNT(sizes); i++) {
        void *blocks[10];
        long before = in_use(), asked = COUNT(blocks) * sizes[i];
        for (size_t j = 0; j < COUNT(blocks); j++) blocks[j] = malloc(sizes[i]);
        long held = in_use() - before;
        for (size_t j = 0; j < COUNT(blocks); j++) free(blocks[j]);
        long left = in_use() - before;
        CHECK(held >= asked && held <= asked + asked / 2 && labs(left) <= 4096,
              "%ld bytes showed as %ld, and as %ld once freed", asked, held, left);
    }
    return ok();
}
