// A child forked under a filter makes no more system calls than it would on glibc.
#include "filter.h"

int main(void) {
    struct sock_filter rules[] = {
        LOAD(nr), ALLOW(clone), ALLOW(set_robust_list), ALLOW(rt_sigprocmask), ALLOW(wait4),
        ONLY_MEMORY_CALLS};
    warm_up();
    install(FILTER(rules));
    pid_t child = fork();
    if (child == 0) exit(grow_and_shrink(NULL) != NULL);
    expect_success(child);
    return ok();
}
