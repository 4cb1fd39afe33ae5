// Grows a heap in threads that hold many pages, which takes a fence. Prints the name of the
// first thread that registers for those, a call that lasts many milliseconds.
#include <linux/membarrier.h>
#include <signal.h>
#include <sys/prctl.h>

#include "footprint.h"
#include "traced.h"

enum { THREADS = 15 };
static pthread_barrier_t finished;

static void take_pages_of_every_size(void) {
    for (size_t size = 16; size <= 4 * KIB; size += 16 + size / 16) release(shuffled(fill(MIB / 4, size)), 10);
}

static void *job(void *unused) {
    take_pages_of_every_size();
    pthread_barrier_wait(&finished);
    spike(4 * MIB, 1000);
    return unused;
}

static void grow(void) {
    prctl(PR_SET_NAME, "program");
    if (ptrace(PTRACE_TRACEME, 0, 0, 0) || raise(SIGSTOP)) abort();
    pthread_barrier_init(&finished, NULL, THREADS);
    for (int i = 0; i < 20 && syscall(SYS_membarrier, MEMBARRIER_CMD_PRIVATE_EXPEDITED, 0, 0); i++)
        take_pages_of_every_size(), run_threads(THREADS, job), usleep(50000);
    expect_mimalloc();
    _exit(failures);
}

static void print_name(pid_t thread) {
    char text[64];
    snprintf(text, sizeof text, "/proc/%d/comm", thread);
    (void)!write(1, text, read(open(text, O_RDONLY), text, sizeof text));
}

int main(void) {
    pid_t child = fork(), thread;
    if (child == 0) grow();
    int status, has_printed = 0;
    waitpid(child, &status, 0);
    ptrace(PTRACE_SETOPTIONS, child, 0, PTRACE_O_TRACESYSGOOD | PTRACE_O_TRACECLONE);
    ptrace(PTRACE_SYSCALL, child, 0, 0);
    while ((thread = waitpid(-1, &status, __WALL)) > 0 && (thread != child || WIFSTOPPED(status))) {
        struct call call = entered_call(thread);
        if (call.number == SYS_membarrier && call.arguments[0] == MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED && !has_printed++)
            print_name(thread);
        ptrace(PTRACE_SYSCALL, thread, 0, 0);
    }
    return status != 0;
}
