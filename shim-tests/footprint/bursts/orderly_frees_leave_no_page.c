// A lone thread frees a modest heap of a few sizes in order, and makes no further call. The first block
// that it frees in each page must not wait for a request, and keep that page.
#include "footprint.h"

int main(void) {
    enum { BLOCKS = 100000 };
    struct blocks heap = {new_table(BLOCKS), BLOCKS};
    for (size_t i = 0; i < BLOCKS; i++) heap.at[i] = filled(200 + next_random() % 200);
    release(heap, 0);
    return resident_at_most(20);
}
