// Thins out a heap of blocks of the given size. Prints the MiB that malloc_trim then returns, and the
// system calls in which it does so. Prints nothing if the kernel cannot discard several runs at once.
// With a second argument, the background thread has thinned out a heap before.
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

static int is_discard(struct call call) {
    int is_plain = call.number == SYS_madvise && call.arguments[2] == MADV_DONTNEED;
    return is_plain || call.number == PROCESS_MADVISE;
}

int main(int argc, char **argv) {
    struct iovec page = {new_table(1), 1};
    if (syscall(PROCESS_MADVISE, (long)PIDFD_SELF, &page, 1L, (long)MADV_DONTNEED, 0L) < 0) return 0;
    if (argc > 2) {
        release(fill(64 * MIB, 1000), 32);
        for (int left = 3000; resident_mib() > 48; usleep(10000))
            if (!left--) abort();
    }
    pid_t child = fork();
    if (child == 0) trim(atol(argv[1]));
    int status, discards = count_calls(child, is_discard, &status);
    dprintf(1, "%d\n", discards);
    return status != 0;
}
