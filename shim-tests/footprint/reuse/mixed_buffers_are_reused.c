// A heap of steady size reuses its resident memory. 100 buffers of 256 KiB to 4 MiB are
// replaced at random; mincore counts how much of each new one must be faulted in again.
#include "footprint.h"

enum { SLOTS = 100, WARM = 1000, STEPS = 2000 };

static size_t absent(char *block, size_t size) {
    static unsigned char map[8192];
    uintptr_t first = (uintptr_t)block & ~(uintptr_t)4095;
    size_t pages = ((uintptr_t)block + size - first + 4095) / 4096, missing = 0;
    if (mincore((void *)first, pages * 4096, map)) abort();
    for (size_t i = 0; i < pages; i++) missing += !(map[i] & 1);
    return missing * 4096;
}

int main(void) {
    static char *volatile slots[SLOTS];
    unsigned seed = 1;
    size_t asked = 0, fresh = 0;
    for (int i = 0; i < WARM + STEPS; i++) {
        int slot = rand_r(&seed) % SLOTS;
        size_t size = (256 << 10) + rand_r(&seed) % (3840 << 10);
        char *block = malloc(size);
        if (!block) abort();
        if (i >= WARM) asked += size, fresh += absent(block, size);
        memset(block, i | 1, size);
        free(slots[slot]);
        slots[slot] = block;
    }
    return verdict(fresh / MIB, asked / 10 / MIB);
}
