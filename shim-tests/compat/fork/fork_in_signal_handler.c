// A program with one thread may fork in a signal handler that interrupted the allocator, as crash
// reporters do, if the child does not allocate.
#include <sys/time.h>

#include "case.h"

static volatile sig_atomic_t forks;

static void interrupt_soon(void) {
    setitimer(ITIMER_REAL, &(struct itimerval){.it_value = {0, 50 + forks % 200}}, NULL);
}

static void fork_and_wait(int signal) {
    pid_t child = fork();
    if (child == 0) _exit(0);
    expect_success(child);
    if (++forks < 300) interrupt_soon();
}

int main(void) {
    signal(SIGALRM, fork_and_wait);
    interrupt_soon();
    while (forks < 300) {
        void *blocks[20];
        for (size_t i = 0; i < COUNT(blocks); i++) blocks[i] = malloc((size_t)16 << i);
        for (size_t i = 0; i < COUNT(blocks); i++) free(blocks[i]);
        malloc_trim(0);
    }
    expect_started();
    return ok();
}
