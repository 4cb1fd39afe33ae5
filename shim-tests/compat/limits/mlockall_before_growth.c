// An unprivileged program locks all its memory, now and to come, and then grows its heap to 2 MiB
// within an allowance of 8 MiB.
#include "case.h"

int main(void) {
    set_limit(RLIMIT_MEMLOCK, 8 * MIB);
    drop_privileges();
    CHECK(mlockall(MCL_CURRENT | MCL_FUTURE) == 0, "refused with %ld MiB mapped", status_mib("VmSize:"));
    free_chain(new_chain(300, 2 * MIB));
    churn(NULL);
    return ok();
}
