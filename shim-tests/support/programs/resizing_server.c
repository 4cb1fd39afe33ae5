// Holds $BASE MiB until SIGTERM. On SIGUSR1 it holds as many more as the file `size` says, and then
// removes that file. Meanwhile the file `up` holds its process number.
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

static void *hold(size_t bytes) {
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE;
    return mmap(NULL, bytes, PROT_READ | PROT_WRITE, flags, -1, 0);
}

int main(void) {
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGTERM);
    sigaddset(&signals, SIGUSR1);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    hold((size_t)atoi(getenv("BASE")) << 20);
    FILE *file = fopen("starting", "w");
    fprintf(file, "%d\n", getpid());
    fclose(file);
    rename("starting", "up");

    void *extra = NULL;
    size_t mebibytes = 0;
    while (sigwaitinfo(&signals, NULL) != SIGTERM) {
        if (extra) munmap(extra, mebibytes << 20);
        file = fopen("size", "r");
        if (fscanf(file, "%zu", &mebibytes) != 1) return 1;
        fclose(file);
        extra = hold(mebibytes << 20);
        unlink("size");
    }
    return unlink("up");
}
