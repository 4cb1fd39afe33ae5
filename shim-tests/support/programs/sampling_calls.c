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

static int is_mincore(struct call call) { return call.number == SYS_mincore; }

int main(void) {
    pid_t child = fork();
    if (child == 0) loop();
    int status, calls = count_calls(child, is_mincore, &status);
    printf("%d", calls / BLOCKS);
    return status != 0;
}
