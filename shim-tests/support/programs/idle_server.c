// idle_server MEBIBYTES: holds that much until SIGTERM. Meanwhile the file `up` exists, and holds 2
// if the shim is loaded, or else 1. It adds its process number to the file `pids`.
#include <dlfcn.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void append(const char *name, int number) {
    FILE *file = fopen(name, "a");
    fprintf(file, "%d\n", number);
    fclose(file);
}

int main(int count, char **arguments) {
    sigset_t stop;
    sigemptyset(&stop);
    sigaddset(&stop, SIGTERM);
    sigprocmask(SIG_BLOCK, &stop, NULL);
    size_t bytes = (size_t)atoi(arguments[count - 1]) << 20;
    memset(malloc(bytes), 1, bytes);
    append("pids", getpid());
    append("starting", dlopen("libmishim.so", RTLD_LAZY | RTLD_NOLOAD) ? 2 : 1);
    rename("starting", "up");
    sigwaitinfo(&stop, NULL);
    return unlink("up");
}
