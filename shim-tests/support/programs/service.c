// A service that grows in the way its argument names, until its input closes. Its first line of
// output is its PID. Each byte of input is an order, which it confirms with a line.
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "filter.h"

#define NOINLINE __attribute__((noinline))
#define STEP (64 << 10)
#define MOST_STEPS 3000
#define CACHED 4096

static void *volatile sink;
static void *cache[CACHED];
static atomic_int is_ending;
static int is_paused;

static NOINLINE void fill_cache(void) {
    for (int i = 0; i < CACHED; i++) cache[i] = memset(malloc(4000), 1, 4000);
}

static NOINLINE void leak(void) {
    for (int i = 0; i < STEP / 512; i++) sink = memset(malloc(512), 1, 512);
}

static NOINLINE void map_region(void) {
    sink = memset(mmap(0, STEP, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 1, STEP);
}

// A survivor follows each block, and the next block is too large for the gap that this one leaves.
static NOINLINE void fragment(int step) {
    static void *last;
    size_t size = STEP / 2 + 16 * step;
    char *block = memset(malloc(size + 16), 1, size);
    sink = realloc(malloc(size + 16), 16);
    free(last);
    last = block;
}

// Checks that no block is handed out twice.
static NOINLINE void handle_request(void) {
    unsigned char *blocks[32];
    for (int i = 0; i < 32; i++) blocks[i] = memset(i % 2 ? malloc(40 * i + 1) : calloc(40, i + 1), i, 40 * i + 1);
    for (int i = 0; i < 32; i++) {
        blocks[i] = realloc(blocks[i], 50 * i + 1);
        if (blocks[i][0] != i || blocks[i][40 * i] != i) abort();
        free(blocks[i]);
    }
}

static void *serve(void *unused) {
    while (!is_ending) {
        for (int i = 0; i < 20; i++) handle_request();
        poll(0, 0, 1);
    }
    return unused;
}

static void forbid(int call) {
    struct sock_filter rules[] = {LOAD(nr), ON(call, SECCOMP_RET_KILL_PROCESS), ANSWER(SECCOMP_RET_ALLOW)};
    install(FILTER(rules));
}

static NOINLINE void work_in_child(void) {
    for (pid_t parent = getppid(); getppid() == parent; poll(0, 0, 5)) leak();
    _exit(0);
}

static atomic_int has_forked;

static void fork_and_wait(int signal) {
    pid_t child = fork();
    if (child == 0) _exit(0);
    has_forked = waitpid(child, NULL, 0) == child;
}

// The next descriptor is open only while the main thread waits for a runner.
static void *signal_during_attach(void *main_thread) {
    int next = dup(0);
    close(next);
    if (write(1, "done\n", 5) != 5) abort();
    while (!is_ending && fcntl(next, F_GET_SEALS) < 0) usleep(50);
    pthread_kill((pthread_t)main_thread, SIGUSR1);
    // A main thread that hangs would hang the test too.
    for (int i = 0; i < 2000 && !has_forked; i++) poll(0, 0, 5);
    if (!has_forked) _exit(3);
    return NULL;
}

static void obey(char order) {
    if (order == 'f' && fork() == 0) work_in_child();
    if (order == 'd')
        for (int i = 0; i < CACHED; i++) free(cache[i]), cache[i] = NULL;
    if (order == 'h') {
        pthread_t thread;
        signal(SIGUSR1, fork_and_wait);
        pthread_create(&thread, NULL, signal_during_attach, (void *)pthread_self());
        return;
    }
    if (order == 'H' && !has_forked) return (void)!write(1, "no\n", 3);
    if (order == 'l' && mlockall(MCL_FUTURE) != 0) abort();
    if (order == 'p') is_paused = 1;
    if (order == 'a') free(malloc(100));
    if (order == 's') forbid(SYS_memfd_create);
    if (order == 't') prctl(PR_SET_TSC, PR_TSC_SIGSEGV);
    if (write(1, "done\n", 5) != 5) abort();
}

int main(int count, char **arguments) {
    const char *kind = arguments[1];
    if (strncmp(kind, "without-", 8) == 0) {
        forbid(strcmp(kind, "without-memfd") == 0 ? SYS_memfd_create : SYS_reboot);
        return execv(arguments[2], arguments + 2);
    }
    int is_idle = strcmp(kind, "idle") == 0, threads = strcmp(kind, "threads") == 0 ? 3 : 0;
    if (!is_idle) fill_cache();
    pthread_t workers[3];
    pthread_attr_t small;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, PTHREAD_STACK_MIN);
    for (int i = 0; i < threads; i++) pthread_create(&workers[i], &small, serve, NULL);
    printf("%d\n", getpid());
    fflush(stdout);
    for (int step = 0;; step++) {
        char order;
        if (poll(&(struct pollfd){0, POLLIN}, 1, 5) == 1) {
            if (read(0, &order, 1) != 1) break;
            obey(order);
        }
        if (is_idle || is_paused || threads) continue;
        handle_request();
        if (step >= MOST_STEPS) continue;
        if (strcmp(kind, "leak") == 0) leak();
        if (strcmp(kind, "map") == 0) map_region();
        if (strcmp(kind, "fragment") == 0) fragment(step);
    }
    is_ending = 1;
    for (int i = 0; i < threads; i++) pthread_join(workers[i], NULL);
}
