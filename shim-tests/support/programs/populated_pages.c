// Prints how many of 50 new pages of small blocks are resident near their end after their first block.
#include "footprint.h"

int main(void) {
    int pages = 0, populated = 0;
    fill(8 * MIB, 500);
    for (uintptr_t last = (uintptr_t)malloc(500) & -(64 * KIB), page; pages < 50; last = page) {
        unsigned char is_resident;
        page = (uintptr_t)malloc(500) & -(64 * KIB);
        if (page != last && !mincore((void *)((page + 48 * KIB) & -getpagesize()), 1, &is_resident))
            pages++, populated += is_resident & 1;
    }
    dprintf(1, "%d\n", populated);
    expect_mimalloc();
    return failures;
}
