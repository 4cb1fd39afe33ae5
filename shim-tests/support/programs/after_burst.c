// after_burst [keep | collapse]: frees a burst of 200 MiB, and prints how many MiB are resident.
// `keep` first asks mallopt to keep freed memory. `collapse` then refills a sparse, advised 200 MiB.
#include "footprint.h"

int main(int count, char **arguments) {
    const char *option = count > 1 ? arguments[1] : "";
    if (!strcmp(option, "keep")) mallopt(M_TRIM_THRESHOLD, 1024 * MIB);
    spike(200 * MIB, 2 * KIB);
    if (!strcmp(option, "collapse")) {
        char *range = (char *)new_table(200 * MIB / sizeof(void *));
        for (size_t at = 0; at < 200 * MIB; at += MIB) range[at] = 1;
        madvise(range, 200 * MIB, MADV_HUGEPAGE);
        collapse_advised_ranges();
    }
    printf("%ld\n", resident_mib());
    expect_mimalloc();
    return failures;
}
