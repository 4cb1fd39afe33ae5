// What the cases share. Nothing here allocates unless it says so.
#pragma once
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <malloc.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <signal.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "time_limit.h"

// Older versions have only the narrow form, which holds the cases' figures too.
#if !__GLIBC_PREREQ(2, 33)
#define mallinfo2 mallinfo
#endif

#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)
#define COUNT(array) (sizeof(array) / sizeof *(array))
#define CHECK(holds, ...) ((holds) ? (void)0 : fail(__VA_ARGS__))
#define MUST(holds) CHECK(holds, "line %d: not %s (errno %d)", __LINE__, #holds, errno)
#define BEFORE_CONSTRUCTORS(function) \
    __attribute__((used, section(".preinit_array"))) static void (*function##_entry)(void) = function

__attribute__((noreturn, format(printf, 1, 2), unused)) static void fail(const char *format, ...) {
    static char text[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text - 1, format, arguments);
    va_end(arguments);
    (void)!write(1, text, strlen(strcat(text, "\n")));
    _exit(1);
}

static inline int ok(void) { return write(1, "ok\n", 3) != 3; }

// Blocks

static inline void *filled(void *block, size_t size, int byte) {
    CHECK(block, "no block of %zu bytes", size);
    return memset(block, byte, size);
}

static inline void *new_block(size_t size, int byte) { return filled(malloc(size), size, byte); }

static inline int holds_only(const void *block, size_t size, int byte) {
    const unsigned char *bytes = (const unsigned char *)block;
    return !size || (bytes[0] == (unsigned char)byte && !memcmp(bytes, bytes + 1, size - 1));
}

// Allocates blocks of one size, linked through their first words, oldest first.
static inline void *new_chain(size_t size, size_t total) {
    void *first = NULL, **link = &first;
    for (size_t made = 0; made < total; made += size) link = (void **)(*link = new_block(size, 1));
    *link = NULL;
    return first;
}

static inline void *free_chain(void *block) {
    for (void *next; block; block = next) next = *(void **)block, free(block);
    return NULL;
}

// Allocates, checks, resizes and frees 4 MiB of mixed blocks, which is enough to start mimalloc.
static inline void *churn(void *result) {
    enum { KINDS = 17 };
    for (int round = 0; round < 4; round++) {
        void *blocks[KINDS];
        for (int i = 0; i < KINDS; i++) blocks[i] = new_block((size_t)8 << i, i);
        for (int i = 0; i < KINDS; i++) {
            size_t size = (size_t)8 << i;
            void *grown = realloc(blocks[i], size + 100);
            CHECK(grown && holds_only(grown, size, i), "a block of %zu bytes was damaged", size);
            free(grown);
        }
    }
    return result;
}

// For a main whose first argument names the function to run.
#define SCENARIO(name) \
    if (!strcmp(arguments[1], #name)) return name(), ok()

// Proof of which heap is in use. Under the shim, the tests set CASE_WINDOW to the bounds of
// mimalloc's addresses, and CASE_STARTS_LATE unless mimalloc starts at once.

static uintptr_t window_start, window_end;
static int starts_late;

__attribute__((constructor)) static void read_expectations(void) {
    char *text = getenv("CASE_WINDOW");
    if (!text) return;
    window_start = strtoull(text, &text, 16);
    window_end = strtoull(text + 1, NULL, 16);
    starts_late = getenv("CASE_STARTS_LATE") != NULL;
}

static inline int is_mimallocs(void *block) {
    return (uintptr_t)block >= window_start && (uintptr_t)block < window_end;
}

static inline int mimalloc_serves(void) {
    void *block = new_block(200, 1);
    int inside = is_mimallocs(block);
    free(block);
    return inside;
}

static inline void expect_started(void) {
    CHECK(!window_end || mimalloc_serves(), "mimalloc did not start");
}

static inline void expect_not_started(void) {
    CHECK(!starts_late || !mimalloc_serves(), "mimalloc started too early for this case");
}

static inline void warm_up(void) {
    churn(NULL);
    expect_started();
}

// Threads and processes

static inline pthread_t start_thread(void *(*work)(void *), void *argument) {
    pthread_t thread;
    int error = pthread_create(&thread, NULL, work, argument);
    CHECK(!error, "pthread_create failed with %d", error);
    return thread;
}

static inline void *join(pthread_t thread) {
    void *result;
    MUST(pthread_join(thread, &result) == 0);
    return result;
}

static inline void *in_thread(void *(*work)(void *), void *argument) {
    return join(start_thread(work, argument));
}

// Returns once the thread whose id will appear in `*id` is blocked in the kernel.
static inline void await_blocked(volatile pid_t *id) {
    while (!*id) sched_yield();
    char path[64], text[512];
    snprintf(path, sizeof path, "/proc/self/task/%d/stat", *id);
    for (;; sched_yield()) {
        int file = open(path, O_RDONLY);
        ssize_t length = read(file, text, sizeof text - 1);
        MUST(length > 0 && close(file) == 0);
        text[length] = 0;
        if (strrchr(text, ')')[2] == 'S') return;
    }
}

static inline void expect_success(pid_t child) {
    int status = -1;
    MUST(child > 0);
    while (waitpid(child, &status, 0) < 0 && errno == EINTR) {}
    CHECK(status == 0, "a child ended with status %#x", status);
}

static inline void in_child(void (*work)(void)) {
    pid_t child = fork();
    if (child == 0) {
        alarm(TIME_LIMIT);
        work();
        _exit(0);
    }
    expect_success(child);
}

static inline int restarted(void) { return getenv("CASE_RESTARTED") != NULL; }

static inline void restart(char **arguments) {
    MUST(setenv("CASE_RESTARTED", "1", 1) == 0);
    MUST(execv("/proc/self/exe", arguments) == 0);
}

static inline void set_limit(int resource, rlim_t amount) {
    struct rlimit limit = {amount, amount};
    MUST(setrlimit((__rlimit_resource_t)resource, &limit) == 0);
}

static inline void restart_under_limit(char **arguments, int resource, rlim_t amount) {
    if (!restarted()) set_limit(resource, amount), restart(arguments);
}

static inline void drop_privileges(void) {
    if (geteuid() == 0) MUST(setgid(65534) == 0 && setuid(65534) == 0);
}

static inline void *load(const char *path, int flags) {
    void *library = dlopen(path, RTLD_NOW | flags);
    CHECK(library, "%s", dlerror());
    return library;
}

// Memory, as the kernel sees it

static inline long status_mib(const char *key) {
    char text[8192] = {0};
    int file = open("/proc/self/status", O_RDONLY);
    MUST(file >= 0 && read(file, text, sizeof text - 1) > 0);
    close(file);
    return atol(strstr(text, key) + strlen(key)) / 1024;
}

static inline long resident_mib(void) { return status_mib("RssAnon:"); }

// Waits up to three seconds, calling `meanwhile`, for resident memory to fall to `limit`.
static inline void expect_resident_to_fall(long limit, void (*meanwhile)(void)) {
    for (int i = 0; i < 300 && resident_mib() > limit; i++) {
        if (meanwhile) meanwhile();
        usleep(10000);
    }
    CHECK(resident_mib() <= limit, "%ld MiB still resident, against %ld", resident_mib(), limit);
}
