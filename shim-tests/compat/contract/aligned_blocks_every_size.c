// At every alignment, blocks of any size, zero included, are aligned and do not overlap anywhere
// in their usable size.
#include "case.h"

static void hold_a_few(size_t alignment, size_t size) {
    void *blocks[6];
    for (size_t i = 0; i < COUNT(blocks); i++) {
        MUST(posix_memalign(&blocks[i], alignment, size) == 0);
        size_t usable = malloc_usable_size(blocks[i]);
        CHECK((uintptr_t)blocks[i] % alignment == 0 && (uintptr_t)blocks[i] % 16 == 0 && usable >= size,
              "alignment %zu, size %zu: %p with %zu usable", alignment, size, blocks[i], usable);
        for (size_t j = 0; j < i; j++) MUST(blocks[j] != blocks[i]);
        filled(blocks[i], usable, i);
    }
    for (size_t i = 0; i < COUNT(blocks); i++) {
        CHECK(holds_only(blocks[i], malloc_usable_size(blocks[i]), i),
              "alignment %zu, size %zu: blocks overlap", alignment, size);
        free(blocks[i]);
    }
}

int main(void) {
    warm_up();
    for (size_t alignment = 8; alignment <= 256 * KIB; alignment *= 2) {
        for (size_t size = 0; size < 600 * KIB; size += size / 2 + 1) hold_a_few(alignment, size);
        for (size_t size = alignment - 1; size <= alignment + 1; size++) hold_a_few(alignment, size);
        for (size_t size = 16; size <= 4 * KIB && alignment <= 4 * KIB; size += 16) hold_a_few(alignment, size);
    }
    return ok();
}
