// Makes calls whose numbers are known: in a forked child, and then in four threads.
#include <pthread.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

static void *work(void *unused) {
    for (int round = 0; round < 1000; round++) free(realloc(malloc(3000), 5000));
    return unused;
}

int main(void) {
    if (fork() == 0) {
        work(NULL);
        _exit(malloc(1 << 20) == NULL);
    }
    int status;
    wait(&status);
    pthread_t threads[4];
    for (int index = 0; index < 4; index++) pthread_create(&threads[index], NULL, work, NULL);
    for (int index = 0; index < 4; index++) pthread_join(threads[index], NULL);
    return status != 0;
}
