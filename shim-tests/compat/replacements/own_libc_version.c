// A library may override gnu_get_libc_version, which is a known way past version checks.
#include "case.h"

int version_is_overridden(void);

int main(void) {
    MUST(version_is_overridden());
    free(new_block(10, 1));
    free(new_block(40 * MIB, 1));
    warm_up();
    return ok();
}
