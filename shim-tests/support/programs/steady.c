// Holds 4 MiB, says its PID, and keeps allocating until its input ends. May first `detach`.
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

void *volatile sink;

__attribute__((noinline)) void hold(void) {
    for (int i = 0; i < 1024; i++) sink = memset(malloc(4096), 1, 4096);
}

__attribute__((noinline)) void churn(void) {
    for (int i = 0; i < 100; i++) free(sink = malloc(1000));
}

int main(int argc, char **argv) {
    if (argc > 1 && strcmp(argv[1], "detach") == 0 && fork() != 0) return 0;
    // Where Yama is on, `top` may otherwise not read a process that has no runner.
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    hold();
    churn();
    dprintf(1, "%d\n", getpid());
    while (poll(&(struct pollfd){.fd = 0, .events = POLLIN}, 1, 2) == 0) churn();
}
