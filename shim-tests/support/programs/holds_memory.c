// holds_memory MEBIBYTES [PROCESSES [MILLISECONDS]]: each process touches that much, and they hold it together.
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

int main(int count, char **arguments) {
    size_t bytes = (size_t)atoi(arguments[1]) << 20;
    int processes = count > 2 ? atoi(arguments[2]) : 1;
    // Each process forks the next after filling its own block, which the child gives up.
    for (int left = processes; left > 0; left--) {
        char *block = memset(malloc(bytes), 1, bytes);
        if (left > 1 && fork() > 0) return wait(NULL) < 0;
        if (left > 1) free(block);
    }
    if (processes > 1) usleep(1000 * (count > 3 ? atoi(arguments[3]) : 500));
    return 0;
}
