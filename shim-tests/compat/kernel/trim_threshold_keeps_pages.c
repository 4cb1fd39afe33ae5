// After the usual calls for "never give memory back", neither calloc, realloc nor reuse discards a page.
#include "case.h"

static void expect_resident(void *block, size_t size) {
    static unsigned char pages[8 * MIB / 4096];
    size_t page = getpagesize(), count = size / page - 1;
    MUST(mincore((void *)(((uintptr_t)block + page - 1) & -page), count * page, pages) == 0);
    for (size_t i = 0; i < count; i++) CHECK(pages[i] & 1, "page %zu of %zu bytes has gone", i, size);
}

int main(void) {
    mallopt(M_MMAP_MAX, 0);
    mallopt(M_TRIM_THRESHOLD, -1);
    warm_up();
    free_chain(new_chain(4 * MIB, 128 * MIB));
    for (size_t size = 512 * KIB; size <= 4 * MIB; size *= 2) {
        expect_resident(calloc(1, size), size);
        for (int i = 0; i < 10; i++) expect_resident(filled(malloc(size), 1, 1), size);
        char *sparse = calloc(1, size);
        MUST(malloc(8000) && realloc(sparse, size + MIB));
        expect_resident(sparse, size);
    }
    return ok();
}
