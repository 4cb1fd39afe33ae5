// Children of a program with one thread can allocate although no fork handler ran: after _Fork,
// and after a bare clone as container tools make.
#include <sys/syscall.h>

#include "case.h"

static pid_t bare_clone(void) { return syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0); }

int main(void) {
    pid_t (*ways[])(void) = {bare_clone, dlsym(RTLD_DEFAULT, "_Fork")};
    warm_up();
    for (size_t i = 0; i < COUNT(ways) && ways[i]; i++) {
        void *chain = new_chain(200, 4 * MIB);
        pid_t child = ways[i]();
        free_chain(chain);
        warm_up();
        if (child == 0) exit(0);
        expect_success(child);
    }
    return ok();
}
