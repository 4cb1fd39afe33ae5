// Prints what a program inherits, or with an argument waits for a signal and prints its number.
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

int main(int argc, char **argv) {
    sigset_t blocked;
    if (argc > 1) {
        int signal;
        sigfillset(&blocked);
        sigprocmask(SIG_BLOCK, &blocked, NULL);
        dprintf(1, "%d\n", getpid());
        sigwait(&blocked, &signal);
        return printf("%d\n", signal), 0;
    }
    sigprocmask(SIG_BLOCK, NULL, &blocked);
    for (int signal = 1; signal < 32; signal++) {
        struct sigaction action;
        sigaction(signal, NULL, &action);
        if (action.sa_handler == SIG_IGN) printf("ignored %d\n", signal);
        if (sigismember(&blocked, signal)) printf("blocked %d\n", signal);
    }
    for (int descriptor = 0; descriptor < 64; descriptor++)
        if (fcntl(descriptor, F_GETFD) >= 0) printf("open %d\n", descriptor);
    printf("group %d\n", getpgrp());
}
