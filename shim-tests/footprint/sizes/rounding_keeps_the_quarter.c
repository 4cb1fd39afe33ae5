// The promise's 64 MiB hide little in a heap of many gibibytes. So for every small size, a block's share of its
// page is less than 1.25 times its length on glibc.
#include "footprint.h"

enum { PAGE = 64 << 10, RECORDS = 256 };

int main(void) {
    spike(8 * MIB, 100);
    for (size_t size = 1; size <= 4 * KIB; size++) {
        size_t in_a_page = PAGE / malloc_usable_size(filled(size));
        size_t on_glibc = size <= 24 ? 32 : (size + 8 + 15) / 16 * 16;
        if (in_a_page * on_glibc * 5 / 4 < PAGE + RECORDS)
            failures++, dprintf(2, "a page has only %zu blocks of %zu bytes\n", in_a_page, size);
    }
    return finish();
}
