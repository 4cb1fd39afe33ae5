// On hugetlb pages, a block that was asked for in whole pages can still be protected and discarded,
// as coroutine libraries do.
#include "footprint.h"

int main(void) {
    use_small_blocks(8 * MIB);
    for (size_t size = 4 * KIB; size <= 8 * MIB; size *= 8) {
        char *block = memset(aligned_alloc(4096, size), 1, size);
        failures += madvise(block, 4096, MADV_DONTNEED) || *block || mprotect(block, 4096, PROT_NONE);
    }
    // It shows that the pool was in use.
    report("off the pool", 8 - status_mib("HugetlbPages:"), 2);
    return finish();
}
