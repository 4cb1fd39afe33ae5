// mimalloc may start in an empty chroot, without privileges, descriptors or environment.
#include "case.h"

static char jail[] = "/tmp/jail-XXXXXX";

static void grow_in_jail(void) {
    MUST(chdir(jail) == 0 && rmdir(jail) == 0 && chroot(".") == 0 && clearenv() == 0);
    drop_privileges();
    set_limit(RLIMIT_NOFILE, 0);
    expect_not_started();
    warm_up();
    in_thread(free_chain, new_chain(500, 32 * MIB));
    in_child(warm_up);
}

int main(void) {
    MUST(mkdtemp(jail));
    in_child(grow_in_jail);
    return ok();
}
