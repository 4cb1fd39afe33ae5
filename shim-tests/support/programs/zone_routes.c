// Frees blocks of both heaps, in the thread that made them and in others, and checks that each
// came back. Run it with start-after=64K.
#include <assert.h>
#include <errno.h>
#include <malloc.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum { THREADS = 4, BLOCKS = 20000 };
static unsigned char *blocks[THREADS][BLOCKS];

static size_t size_of(int index) { return 1 + index * 7 % 3000; }

static void fill(unsigned char **row) {
    for (int index = 0; index < BLOCKS; index++) {
        row[index] = index % 5 ? malloc(size_of(index)) : memalign(256, size_of(index));
        memset(row[index], index, size_of(index));
    }
}

static void *empty(void *argument) {
    unsigned char **row = argument;
    for (int index = 0; index < BLOCKS; index++) {
        assert(row[index][0] == (index & 255) && row[index][size_of(index) - 1] == (index & 255));
        errno = EDOM;
        free(row[index]);
        assert(errno == EDOM);
    }
    return NULL;
}

static int is_mapped(void *address) {
    return msync((void *)((size_t)address & -(size_t)getpagesize()), 1, MS_ASYNC) == 0;
}

int main(void) {
    void *early = malloc(1000);
    for (int row = 0; row < THREADS; row++) fill(blocks[row]);
    printf("%zx %zx\n", (size_t)early, (size_t)blocks[THREADS - 1][0]);
    fflush(stdout);

    // glibc stores a link in a small block that it gets back, and unmaps one of this size.
    memset(early, 0xff, 16);
    volatile size_t *volatile link = early;
    free(early);
    assert(link[0] != (size_t)-1);
    void *volatile big = malloc(64 << 20);
    assert(is_mapped(big));
    free(big);
    assert(!is_mapped(big));
    free(NULL);

    // Ten GiB in all: only blocks that really came back could be handed out again.
    size_t lowest = -1, highest = 0;
    for (int round = 0; round < 200000; round++) {
        void *block = malloc(50000);
        if ((size_t)block < lowest) lowest = (size_t)block;
        if ((size_t)block > highest) highest = (size_t)block;
        free(block);
    }
    assert(highest - lowest < 1 << 30);

    pid_t child = fork();
    empty(blocks[0]);
    if (child == 0) _exit(0);
    pthread_t threads[THREADS];
    for (int row = 1; row < THREADS; row++) pthread_create(&threads[row], NULL, empty, blocks[row]);
    for (int row = 1; row < THREADS; row++) pthread_join(threads[row], NULL);
    int status;
    assert(wait(&status) == child && status == 0);
}
