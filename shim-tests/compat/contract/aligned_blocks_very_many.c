// Tens of thousands of aligned blocks use neither a mapping each nor much more memory than the
// pages that they touch.
#include "case.h"

static char *blocks[20000];

static int mappings(void) {
    int count = 0;
    FILE *maps = fopen("/proc/self/maps", "r");
    for (int c; (c = getc_unlocked(maps)) != EOF;) count += c == '\n';
    fclose(maps);
    return count;
}

static void hold_many(size_t alignment, size_t count, size_t bytes_each) {
    long before = resident_mib();
    for (size_t i = 0; i < count; i++) {
        blocks[i] = filled(memalign(alignment, 40), 40, i);
        CHECK((uintptr_t)blocks[i] % alignment == 0, "%p is not aligned to %zu", blocks[i], alignment);
    }
    long added = resident_mib() - before, allowed = 24 + count * bytes_each / MIB;
    CHECK(added <= allowed, "%zu blocks aligned to %zu took %ld MiB", count, alignment, added);
    CHECK(mappings() < 1000, "%d mappings for blocks aligned to %zu", mappings(), alignment);
    for (size_t i = 0; i < count; i++) MUST(holds_only(blocks[i], 40, i)), free(blocks[i]);
}

int main(void) {
    size_t page = getpagesize();
    warm_up();
    hold_many(64, 20000, 256);
    hold_many(page, 10000, 2 * page);
    hold_many(16 * page, 3000, 3 * page);
    return ok();
}
