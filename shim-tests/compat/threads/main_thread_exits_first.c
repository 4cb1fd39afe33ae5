// After the main thread calls pthread_exit, another thread can use and free its blocks
// and end the process normally.
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "time_limit.h"

static pthread_t main_thread;
static char *blocks[5000];

static void *survivor(void *arg) {
    pthread_join(main_thread, NULL);
    for (int i = 0; i < 5000; i++) {
        if (blocks[i][i] != (char)i) exit((printf("block %d lost\n", i), 1));
        free(realloc(blocks[i], 2 * i + 1));
    }
    puts("ok");
    return arg;
}

int main(void) {
    alarm(TIME_LIMIT);
    for (int i = 0; i < 5000; i++) blocks[i] = memset(malloc(i + 1), i, i + 1);
    main_thread = pthread_self();
    pthread_t thread;
    pthread_create(&thread, NULL, survivor, NULL);
    pthread_exit(NULL);
}
