// One block comes and goes while others of its size stay. Even when those just fill their pages, its
// own page must be there for the next request, and not be made anew each time.
#include "footprint.h"

enum { PAGE = 64 << 10, OTHER_SIZE = 700 };

int main(void) {
    fill(4 * MIB, OTHER_SIZE); // glibc serves a program's first blocks
    for (size_t size = 1024; size <= 4096; size *= 2)
        for (size_t staying = 0; staying < 3 * PAGE / size; staying++, filled(size)) {
            void *block = filled(size);
            uintptr_t page = (uintptr_t)block / PAGE;
            free(block);
            for (int i = 0; i <= PAGE / OTHER_SIZE; i++) failures += (uintptr_t)filled(OTHER_SIZE) / PAGE == page;
        }
    dprintf(2, "%d blocks of another size took its place\n", failures);
    return finish();
}
