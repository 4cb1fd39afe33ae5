// Children forked while other threads allocate, free and exit can use the heap and start
// threads of their own.
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "time_limit.h"

static void *burst(void *arg) {
    void *blocks[60];
    for (int i = 0; i < 60; i++) blocks[i] = malloc((size_t)24 << i % 15);
    for (int i = 0; i < 60; i++) free(blocks[i]);
    return arg;
}

static void burst_in_thread(void) {
    pthread_t thread;
    if (pthread_create(&thread, NULL, burst, NULL) == 0) pthread_join(thread, NULL);
}

static void *churn(void *arg) {
    for (;;) burst(NULL), burst_in_thread();
    return arg;
}

int main(void) {
    pthread_t thread;
    for (int i = 0; i < 4; i++) pthread_create(&thread, NULL, churn, NULL);
    time_t end = time(NULL) + 2;
    for (int round = 0, status; round < 500 && time(NULL) < end; round++) {
        pid_t child = fork();
        if (child == 0) {
            alarm(TIME_LIMIT);
            burst(NULL);
            burst_in_thread();
            _exit(0);
        }
        if (child < 0 || waitpid(child, &status, 0) < 0) return perror("fork"), 1;
        if (status) return printf("child %d ended with status %#x\n", round, status), 1;
    }
    puts("ok");
}
