// Takes and frees a hundred barely used blocks of 64 MiB. Prints how often mincore is called for each.
#include <signal.h>

#include "footprint.h"
#include "traced.h"

#define BLOCKS 100

static void loop(void) {
    fill(MIB, 100);
    if (ptrace(PTRACE_TRACEME, 0, 0, 0) || raise(SIGSTOP)) abort();
    for (int i = 0; i < BLOCKS; i++) {
        char *volatile block = malloc(64 * MIB);
        *block = 1;
        free(block);
    }
    _exit(0);
}

int main(void) {
    pid_t child = fork();
    if (child == 0) loop();
    int status, calls = 0;
    waitpid(child, &status, 0);
    ptrace(PTRACE_SETOPTIONS, child, 0, PTRACE_O_TRACESYSGOOD);
    while (!ptrace(PTRACE_SYSCALL, child, 0, 0) && waitpid(child, &status, 0) && WIFSTOPPED(status))
        calls += entered_call(child).number == SYS_mincore;
    printf("%d", calls / BLOCKS);
    return status != 0;
}
