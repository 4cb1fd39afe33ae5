// Like a shell, it allocates a little between forks. That starts no mimalloc, but more does.
#include <sys/wait.h>

#include "case.h"

// Returns whether mimalloc served the last block.
static int allocate(size_t bytes) {
    int is_started = 0;
    for (size_t done = 0; done < bytes; done += 100) {
        void *block = new_block(100, 1);
        is_started = is_mimallocs(block);
        free(block);
    }
    return is_started;
}

static int child_starts_within(size_t bytes) {
    int status;
    if (!fork()) _exit(allocate(bytes));
    MUST(wait(&status) > 0 && WIFEXITED(status));
    return WEXITSTATUS(status);
}

int main(void) {
    for (int i = 0; i < 200; i++) MUST(!allocate(32 * KIB) && !child_starts_within(32 * KIB));
    MUST(child_starts_within(257 * KIB));
    MUST(!allocate(3 * MIB) && allocate(MIB + KIB));
    return ok();
}
