// Thins out a heap of blocks of the given size. Prints the MiB that malloc_trim then returns, and the
// system calls in which it does so. Prints nothing if the kernel cannot discard several runs at once.
#include <signal.h>
#include <sys/uio.h>

#include "footprint.h"
#include "traced.h"

#define PROCESS_MADVISE 440
#define PIDFD_SELF (-10000)

static void trim(size_t size) {
    keep_until_trimmed();
    release(fill(64 * MIB, size), 32 * KIB / size);
    long before = resident_mib();
    if (ptrace(PTRACE_TRACEME, 0, 0, 0) || raise(SIGSTOP)) abort();
    malloc_trim(0);
    dprintf(1, "%ld ", before - resident_mib());
    expect_mimalloc();
    _exit(failures);
}

int main(int argc, char **argv) {
    struct iovec page = {new_table(1), 1};
    if (syscall(PROCESS_MADVISE, (long)PIDFD_SELF, &page, 1L, (long)MADV_DONTNEED, 0L) < 0) return 0;
    pid_t child = fork();
    if (child == 0) trim(atol(argv[1]));
    int status, discards = 0;
    waitpid(child, &status, 0);
    ptrace(PTRACE_SETOPTIONS, child, 0, PTRACE_O_TRACESYSGOOD);
    while (!ptrace(PTRACE_SYSCALL, child, 0, 0) && waitpid(child, &status, 0) && WIFSTOPPED(status)) {
        struct call call = entered_call(child);
        int is_plain = call.number == SYS_madvise && call.arguments[2] == MADV_DONTNEED;
        discards += is_plain || call.number == PROCESS_MADVISE;
    }
    dprintf(1, "%d\n", discards);
    return status != 0;
}
