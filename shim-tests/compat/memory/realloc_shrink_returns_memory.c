// Reading into a generous buffer and shrinking it to fit keeps only what was kept.
#include "case.h"

int main(void) {
    warm_up();
    long before = resident_mib();
    for (size_t size = 64 * KIB; size <= 16 * MIB; size *= 16)
        for (size_t total = 0; total < 96 * MIB; total += size) MUST(realloc(new_block(size, 1), 100));
    expect_resident_to_fall(before + 40, NULL);
    return ok();
}
