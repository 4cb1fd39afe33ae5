// The kernel will not discard a locked page. Freeing a block that holds one leaves errno alone,
// and calloc does not mistake that memory for fresh.
#include "case.h"

int main(void) {
    warm_up();
    for (size_t size = 64 * KIB; size <= 16 * MIB; size *= 4) {
        char *block = new_block(size, 0xff), *again[4];
        MUST(mlock(block + size / 2, 1) == 0);
        errno = EDOM;
        free(block);
        CHECK(errno == EDOM, "freeing %zu bytes set errno to %d", size, errno);
        malloc_trim(0);
        for (size_t i = 0; i < COUNT(again); i++) {
            MUST(again[i] = calloc(1, size));
            CHECK(holds_only(again[i], size, 0), "calloc of %zu bytes is dirty", size);
        }
        for (size_t i = 0; i < COUNT(again); i++) free(again[i]);
    }
    return ok();
}
