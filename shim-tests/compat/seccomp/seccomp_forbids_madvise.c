// glibc's malloc needs no madvise in a program with one thread, so its filter need not allow that.
#include "filter.h"

int main(void) {
    warm_up();
    struct sock_filter rules[] = {LOAD(nr), FORBID(madvise), ANSWER(SECCOMP_RET_ALLOW)};
    install(FILTER(rules));
    long before = resident_mib();
    grow_and_shrink(NULL);
    free_chain(new_chain(500, 200 * MIB));
    CHECK(resident_mib() < before + 64, "%ld MiB stay", resident_mib());
    return ok();
}
