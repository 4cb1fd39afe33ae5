// A worker that may write no file and start no process or thread can still allocate, and so can
// the program that it executes.
#include "case.h"

int main(int argc, char **argv) {
    if (!restarted()) set_limit(RLIMIT_NPROC, 0), set_limit(RLIMIT_FSIZE, 0);
    warm_up();
    free_chain(new_chain(500, 32 * MIB));
    if (!restarted()) restart(argv);
    return ok();
}
