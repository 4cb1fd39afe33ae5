// What the footprint cases share. A case reports figures on standard error, as `LABEL: N MiB`, and
// prints `ok` if each is within its limits. Nothing here allocates unless it says so.
//
//   CASE_ON_GLIBC  what the case reported on glibc. Each figure may then be at most 1.25 times
//                  glibc's plus 64 MiB: the promise.
//   CASE_WINDOW    the bounds of mimalloc's addresses, in which a new block must lie at the end.
//   CASE_HOLD      for the memory benchmark: print `held` and sleep, in place of the first figure.
#pragma once
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <malloc.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define KIB (1L << 10)
#define MIB (1L << 20)
#define COUNT(array) (sizeof(array) / sizeof *(array))
#define HUGE_PAGE (2 * MIB)
#define COLLAPSE 25 // MADV_COLLAPSE, from Linux 6.1

static inline long figure_mib(const char *path, const char *key) {
    char text[8192] = {0};
    int file = open(path, O_RDONLY);
    if (file < 0 || read(file, text, sizeof text - 1) <= 0) abort();
    close(file);
    return atol(strstr(text, key) + strlen(key)) / 1024;
}

static inline long status_mib(const char *key) { return figure_mib("/proc/self/status", key); }
static inline long resident_mib(void) { return status_mib("VmRSS:"); }

static inline long faults(void) {
    struct rusage used;
    getrusage(RUSAGE_SELF, &used);
    return used.ru_minflt;
}

// Workloads

static __thread uint64_t random_state = 88172645463325252ull;

static inline uint64_t next_random(void) {
    random_state ^= random_state << 13;
    random_state ^= random_state >> 7;
    return random_state ^= random_state << 17;
}

// From 16 bytes to twice 2^top, with each power of two equally likely.
static inline size_t mixed_size(int top) {
    size_t low = 16ul << next_random() % (top - 3);
    return low + next_random() % low;
}

static inline void *use(size_t size, size_t touched) {
    void *block = malloc(size);
    if (!block) abort();
    return memset(block, 1, touched);
}

static inline void *filled(size_t size) { return use(size, size); }

// A table of pointers that is no part of the heap.
static inline void **new_table(size_t count) {
    return mmap(NULL, count * sizeof(void *), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

static inline void drop_table(void **table, size_t count) { munmap(table, count * sizeof(void *)); }

struct blocks {
    void **at;
    size_t count;
};

// Allocates `bytes` in all, in blocks of one size, and writes the start of each.
static inline struct blocks use_blocks(size_t bytes, size_t size, size_t touched) {
    struct blocks made = {new_table(bytes / size), bytes / size};
    for (size_t i = 0; i < made.count; i++) made.at[i] = use(size, touched);
    return made;
}

static inline struct blocks fill(size_t bytes, size_t size) { return use_blocks(bytes, size, size); }

static inline struct blocks shuffled(struct blocks blocks) {
    for (size_t i = blocks.count; i > 1; i--) {
        size_t other = next_random() % i;
        void *last = blocks.at[i - 1];
        blocks.at[i - 1] = blocks.at[other], blocks.at[other] = last;
    }
    return blocks;
}

// Frees the blocks in order. One in `spacing` survives, or none if that is 0.
static inline void release(struct blocks blocks, size_t spacing) {
    for (size_t i = 0; i < blocks.count; i++)
        if (!spacing || i % spacing) free(blocks.at[i]);
    drop_table(blocks.at, blocks.count);
}

static inline void spike(size_t bytes, size_t size) { release(fill(bytes, size), 0); }

// Keeps about `bytes` more in small, full blocks.
static inline void use_small_blocks(long bytes) {
    for (size_t size; bytes > 0; bytes -= size) size = 16 + next_random() % 600, use(size, size);
}

// Runs `job` in that many threads at once, passing each its number, and waits for them to exit.
static inline void run_threads(long count, void *(*job)(void *)) {
    pthread_t threads[count];
    for (long i = 0; i < count; i++)
        if (pthread_create(&threads[i], NULL, job, (void *)i)) abort();
    for (long i = 0; i < count; i++) pthread_join(threads[i], NULL);
}

// Starts the threads one after another. Each runs `job` once and then sleeps for ever.
static sem_t job_done;
static inline void *run_and_sleep(void *job) {
    ((void (*)(void))job)();
    sem_post(&job_done);
    for (;;) pause();
    return NULL;
}

static inline void park_threads(int count, void (*job)(void)) {
    sem_init(&job_done, 0, 0);
    for (pthread_t thread; count--; sem_wait(&job_done))
        if (pthread_create(&thread, NULL, run_and_sleep, (void *)job)) abort();
}

// Does at once what khugepaged does within minutes: makes a huge page of each advised range that
// has a resident page.
static inline void collapse_advised_ranges(void) {
    static char text[16 * KIB];
    uintptr_t start = 0, end = 0, from, to;
    int file = open("/proc/self/smaps", O_RDONLY);
    for (ssize_t kept = 0, got; (got = read(file, text + kept, sizeof text - kept)) > 0;) {
        char *line = text, *next;
        for (; (next = memchr(line, '\n', text + kept + got - line)); line = next + 1) {
            *next = 0;
            if (sscanf(line, "%lx-%lx ", &from, &to) == 2) start = from, end = to;
            if (strncmp(line, "VmFlags:", 8) || !strstr(line, " hg")) continue;
            for (from = (start + HUGE_PAGE - 1) & -HUGE_PAGE; from + HUGE_PAGE <= end; from += HUGE_PAGE) {
                unsigned char pages[HUGE_PAGE / 4096] = {0};
                if (!mincore((void *)from, HUGE_PAGE, pages) && memchr(pages, 1, sizeof pages))
                    madvise((void *)from, HUGE_PAGE, COLLAPSE);
            }
        }
        memmove(text, line, kept = text + kept + got - line);
    }
    close(file);
}

static inline long resident_after_khugepaged(void) {
    collapse_advised_ranges();
    return resident_mib();
}

// Judging

static int failures;

static inline long number_in(const char *variable) { return atol(getenv(variable) ?: "0"); }

// Glibc's figure of that label times `percent`, plus `mib`. On glibc itself there is no limit.
static inline long beyond_glibc(const char *label, long percent, long mib) {
    const char *line = getenv("CASE_ON_GLIBC");
    if (!line) return LONG_MAX;
    for (size_t length = strlen(label); line; line = strchr(line, '\n'), line += line != NULL)
        if (!strncmp(line, label, length) && line[length] == ':')
            return atol(line + length + 1) * percent / 100 + mib;
    abort();
}

static inline long promised(const char *label) { return beyond_glibc(label, 125, 64); }

static inline void report(const char *label, long mib, long most) {
    if (getenv("CASE_HOLD"))
        for ((void)!write(1, "held\n", 5);;) pause();
    char limit[40] = "", line[200];
    if (most != LONG_MAX) snprintf(limit, sizeof limit, ", %s %ld", mib > most ? "OVER" : "at most", most);
    (void)!write(2, line, snprintf(line, sizeof line, "%s: %ld MiB%s\n", label, mib, limit));
    failures += mib > most;
}

static inline int has_threads(void) {
    struct stat tasks;
    return !stat("/proc/self/task", &tasks) && tasks.st_nlink > 3;
}

// The background thread ends once it has nothing to do.
static inline void await_being_alone(void) {
    while (has_threads()) usleep(10000);
}

// Set this where memory goes back from between survivors, which without a thread takes later calls.
static int makes_light_calls;

// Holds a figure to `most` and to the promise. If a thread or a light call can still lower it, it has
// three seconds, and on a busy machine for as long as it goes on falling.
static inline void expect(const char *label, long (*measure)(void), long most) {
    if (promised(label) < most) most = promised(label);
    long mib = measure(), before = mib;
    int may_wait = getenv("CASE_ON_GLIBC") && (has_threads() || makes_light_calls);
    for (int left = 30; may_wait && mib > most && (left > 0 || mib < before); left--) {
        for (int i = 0; i < 20; i++, usleep(5000))
            if (makes_light_calls) free(use(100, 1));
        before = mib, mib = measure();
    }
    report(label, mib, most);
}

// Nothing goes back unasked from now on, so what does go back is malloc_trim's work.
static inline void keep_until_trimmed(void) { mallopt(M_TRIM_THRESHOLD, -1); }

static inline void expect_promise(const char *label) { expect(label, resident_after_khugepaged, LONG_MAX); }

// Stricter than the promise. The 4 MiB are for mimalloc's own tables and first huge page.
static inline void expect_no_more_than_glibc(void) {
    char label[64];
    snprintf(label, sizeof label, "strictly, %s", getenv("CASE_SIZE") ?: "whole case");
    // Before Linux 6.2, VmRSS misses up to 64 faults of each thread.
    report(label, figure_mib("/proc/self/smaps_rollup", "Anonymous:"), beyond_glibc(label, 100, 4));
}

// Allocates, so it comes after the last figure.
static inline void expect_mimalloc(void) {
    char *bounds = getenv("CASE_WINDOW");
    if (!bounds) return;
    uintptr_t block = (uintptr_t)malloc(200), start = strtoull(bounds, &bounds, 16);
    if (block < start || block >= strtoull(bounds + 1, NULL, 16))
        failures++, fputs("mimalloc was not in use\n", stderr);
}

static inline int conclude(void) {
    if (!failures) puts("ok");
    return failures != 0;
}

// Ends a case whose figures are all reported.
static inline int finish(void) {
    expect_mimalloc();
    return conclude();
}

static inline int verdict(long mib, long most) {
    report("figure", mib, most);
    return finish();
}

static inline int faults_at_most(long count, long most) {
    dprintf(2, "%ld faults, %s %ld\n", count, count > most ? "OVER" : "at most", most);
    failures += count > most;
    return finish();
}

static inline int resident_at_most(long most) {
    expect("resident", resident_mib, most);
    expect_promise("after khugepaged");
    return finish();
}

static inline int peak_at_most(long most) {
    report("peak", status_mib("VmHWM:"), most);
    expect_promise("after khugepaged");
    return finish();
}

static inline void expect_promise_now_and_at_peak(const char *label) {
    char peak[64];
    snprintf(peak, sizeof peak, "%s, peak", label);
    expect_promise(label);
    report(peak, status_mib("VmHWM:"), promised(peak));
}

// Ends a case that has no limit but the promise.
static inline int keeps_promise(void) {
    expect_promise_now_and_at_peak("whole case");
    return finish();
}

static inline void await_child(pid_t child) {
    int status;
    if (child < 0 || waitpid(child, &status, 0) != child || !WIFEXITED(status)) abort();
    failures += status != 0;
}

// Runs `job` once for each size, each time in a new process, and holds its end to the promise.
static inline int for_sizes(void (*job)(size_t), const size_t *sizes, size_t count) {
    char text[40];
    if (getenv("CASE_SIZE")) {
        job(number_in("CASE_SIZE"));
        snprintf(text, sizeof text, "size %s", getenv("CASE_SIZE"));
        expect_promise_now_and_at_peak(text);
        expect_mimalloc();
        return failures != 0;
    }
    for (size_t i = 0; i < count; i++) {
        snprintf(text, sizeof text, "%zu", sizes[i]);
        setenv("CASE_SIZE", text, 1);
        pid_t child = fork();
        if (child == 0) execl("/proc/self/exe", program_invocation_name, NULL), abort();
        await_child(child);
    }
    return conclude();
}

#define FOR_SIZES(job, ...) for_sizes(job, (size_t[]){__VA_ARGS__}, COUNT(((size_t[]){__VA_ARGS__})))
