// An unprivileged program with a heap of 2 MiB locks all its memory within an allowance of 8 MiB.
#include "case.h"

int main(void) {
    void *chain = new_chain(300, 2 * MIB);
    expect_started();
    set_limit(RLIMIT_MEMLOCK, 8 * MIB);
    drop_privileges();
    CHECK(mlockall(MCL_CURRENT | MCL_FUTURE) == 0, "refused with %ld MiB mapped", status_mib("VmSize:"));
    churn(free_chain(chain));
    return ok();
}
