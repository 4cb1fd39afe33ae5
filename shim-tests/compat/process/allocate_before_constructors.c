// Allocation works before any constructor has run, even after 40 thread keys were created,
// and those blocks stay valid for main and for other threads.
#include <malloc.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "time_limit.h"

static char *early;

static void before_everything(void) {
    pthread_key_t key;
    for (int i = 0; i < 40; i++) pthread_key_create(&key, NULL);
    alarm(TIME_LIMIT);
    early = strcpy(calloc(1, 64), "early");
    free(memalign(4096, 1 << 20));
}
__attribute__((used, section(".preinit_array"))) static void (*entry)(void) = before_everything;

static void *grow(void *block) { return realloc(block, 5000); }

int main(void) {
    pthread_t thread;
    void *grown;
    pthread_create(&thread, NULL, grow, early);
    pthread_join(thread, &grown);
    if (!grown || strcmp(grown, "early")) return puts("the early block was lost"), 1;
    free(grown);
    puts("ok");
}
