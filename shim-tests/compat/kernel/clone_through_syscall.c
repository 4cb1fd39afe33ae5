// A child that `syscall` starts on a stack of its own returns from it, as some thread libraries expect.
#include <sys/syscall.h>

#include "case.h"

static void leave(void) { _exit(0); }

int main(void) {
    static void *stack[8192] __attribute__((aligned(16)));
    void **top = stack + COUNT(stack) - 2;
    warm_up();
    // On x86-64 the child returns to the address on its new stack, and on Arm to the caller.
    *top = leave;
    pid_t child = syscall(SYS_clone, SIGCHLD, top, 0, 0, 0);
    if (child == 0) _exit(0);
    expect_success(child);
    return ok();
}
