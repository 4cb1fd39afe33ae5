// A second free in a row ends the program with a message, whatever the block's size, alignment and
// neighbours, and whichever thread allocated it. Memory that has gone back to the kernel may fault.
#include <malloc.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum Owner { SELF, LIVING_THREAD, ENDED_THREAD, OWNERS };
enum Scene { ALONE, NEWEST, OLDEST, AFTER_NEIGHBOURS, IN_CROWD, ALIGNED, BY_REALLOC, SCENES };

static void *blocks[3000];
static size_t size, count;
static enum Owner owner;
static enum Scene scene;
static pthread_barrier_t filled;

static void *fill(void *unused) {
    for (size_t i = 0; i < count; i++) blocks[i] = scene == ALIGNED ? memalign(256, size) : malloc(size);
    if (owner != LIVING_THREAD) return unused;
    pthread_barrier_wait(&filled);
    for (;;) pause();
}

static void *ask_and_sleep(void *block) {
    block = malloc(16);
    pthread_barrier_wait(&filled);
    for (;;) pause();
}

// In a crowd, a new thread has no pages of its own, and caches a few blocks of the sizes that it asks for.
static void *ask_and_free_twice(void *volatile block) {
    for (int i = 0; i < 3; i++)
        if (!malloc(size)) abort();
    free(block), free(block);
    return NULL;
}

static void free_twice_in_crowd(void *block) {
    pthread_t thread;
    for (int i = 0; i < 20; i++) pthread_create(&thread, NULL, ask_and_sleep, NULL), pthread_barrier_wait(&filled);
    pthread_create(&thread, NULL, ask_and_free_twice, block);
    pthread_join(thread, NULL);
}

static void free_twice(void) {
    pthread_t thread;
    count = scene == ALONE ? 1 : size <= 1000 ? 3000 : size <= 50000 ? 100 : 12;
    pthread_barrier_init(&filled, NULL, 2);
    if (owner == SELF) fill(NULL);
    else pthread_create(&thread, NULL, fill, NULL);
    if (owner == LIVING_THREAD) pthread_barrier_wait(&filled);
    if (owner == ENDED_THREAD) pthread_join(thread, NULL);
    if (scene == AFTER_NEIGHBOURS)
        for (int i = 3; i < 9; i += 2) free(blocks[i]);
    void *volatile block = blocks[scene == NEWEST || scene == ALONE ? count - 1 : 1];
    if (scene == IN_CROWD) return free_twice_in_crowd(block);
    free(block);
    if (scene == BY_REALLOC) block = realloc(block, 0);
    else free(block);
}

static int is_noticed(void) {
    int ends[2], status;
    char said[200] = {0};
    if (pipe(ends)) return 0;
    if (fork() == 0) {
        prctl(PR_SET_DUMPABLE, 0);
        dup2(ends[1], STDERR_FILENO);
        free_twice();
        _exit(0);
    }
    close(ends[1]);
    int spoke = read(ends[0], said, sizeof said - 1) > 0;
    close(ends[0]);
    wait(&status);
    if (!WIFSIGNALED(status)) return 0;
    return WTERMSIG(status) == SIGABRT ? spoke : WTERMSIG(status) == SIGSEGV && size >= 200000;
}

int main(void) {
    const size_t sizes[] = {24, 72, 1000, 5000, 50000, 200000, 3000000};
    int missed = 0;
    for (int i = 0; i < 20000; i++)
        if (!malloc(256)) return 2;
    for (size_t i = 0; i < sizeof sizes / sizeof *sizes; i++)
        for (size = sizes[i], owner = 0; owner < OWNERS; owner++)
            for (scene = 0; scene < SCENES; scene++)
                if (!is_noticed()) missed = printf("missed: size %zu, owner %d, scene %d\n", size, owner, scene);
    if (missed) return 1;
    puts("ok");
}
