// A real-time program tells mallopt never to give memory back, and touches its heap in advance.
// The memory then stays.
#include <gnu/libc-version.h>

#include "case.h"

int main(void) {
    // glibc refuses this size, until version 2.43 drops fast bins and ignores the setting.
    MUST(mallopt(M_MXFAST, 1 << 20) == (strverscmp(gnu_get_libc_version(), "2.43") >= 0));
    MUST(mallopt(M_TRIM_THRESHOLD, -1) == 1 && mallopt(M_MMAP_MAX, 0) == 1);
    churn(NULL);
    free_chain(new_chain(8 * MIB, 64 * MIB));
    CHECK(resident_mib() >= 60, "only %ld of 64 MiB stayed", resident_mib());
    return ok();
}
