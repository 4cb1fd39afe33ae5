// With the kernel's legacy layout (setarch -L), mappings grow upwards from a third of the address
// space. Blocks of every size still work, in threads too.
#include <sys/personality.h>

#include "workload.h"

int main(int argc, char **argv) {
    if (!restarted()) {
        // Some containers refuse the personality. An unlimited stack moves the mappings as well.
        if (personality(ADDR_COMPAT_LAYOUT) < 0) set_limit(RLIMIT_STACK, RLIM_INFINITY);
        restart(argv);
    }
    void *early = in_thread((void *(*)(void *))malloc, (void *)100);
    use_everything();
    free(early);
    return ok();
}
