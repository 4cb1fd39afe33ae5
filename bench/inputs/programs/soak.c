// Threads come and go, free each other's blocks, and fork, while the live heap stays the same size.
// Usage: soak THREADS, the number to start in all. Reports the mean resident memory of each quarter
// on standard error, so that the output stays the same from run to run.
// Build with: cc -O2 -fno-builtin -pthread
#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { SLOTS = 1 << 15, THREADS = 8, STEPS = 2000, WAVES_PER_FORK = 4 };

// Outlives every thread, so most blocks are freed after the thread that made them has gone.
static _Atomic(void *) slots[SLOTS];

static uint32_t next_random(uint64_t *state) {
    *state = *state * 6364136223846793005u + 1442695040888963407u;
    return *state >> 33;
}

// Mostly up to 512 bytes; one in 32 up to 16 KiB, and one in 1,024 up to 512 KiB.
static size_t random_size(uint64_t *state) {
    uint32_t kind = next_random(state);
    size_t most = kind % 1024 == 0 ? 512 << 10 : kind % 32 == 0 ? 16 << 10 : 512;
    return 1 + next_random(state) % most;
}

static void *replace_blocks(void *seed) {
    uint64_t state = (uintptr_t)seed * 0x9e3779b97f4a7c15u;
    for (int step = 0; step < STEPS; step++) {
        size_t size = random_size(&state);
        void *block = memset(malloc(size), step, size);
        free(atomic_exchange(&slots[next_random(&state) % SLOTS], block));
    }
    return NULL;
}

static void work_in_a_child(uintptr_t seed) {
    int status;
    pid_t child = fork();
    if (child == 0) {
        replace_blocks((void *)seed);
        _exit(0);
    }
    if (child < 0 || waitpid(child, &status, 0) < 0 || status != 0) abort();
}

static void run_wave(uintptr_t wave) {
    pthread_t workers[THREADS];
    for (int i = 0; i < THREADS; i++)
        if (pthread_create(&workers[i], NULL, replace_blocks, (void *)(wave * THREADS + i))) abort();
    if (wave % WAVES_PER_FORK == 0) work_in_a_child(~wave);
    for (int i = 0; i < THREADS; i++) pthread_join(workers[i], NULL);
}

static double resident_bytes(void) {
    long pages;
    FILE *file = fopen("/proc/self/statm", "r");
    if (!file || fscanf(file, "%*d %ld", &pages) != 1) abort();
    fclose(file);
    return (double)pages * sysconf(_SC_PAGESIZE);
}

int main(int count, char **arguments) {
    long waves_a_quarter = count == 2 ? atol(arguments[1]) / THREADS / 4 : 0;
    if (waves_a_quarter <= 0) {
        fprintf(stderr, "usage: soak THREADS, with at least %d\n", THREADS * 4);
        return 2;
    }
    double resident[4] = {0};
    for (long wave = 0; wave < 4 * waves_a_quarter; wave++) {
        run_wave(wave);
        resident[wave / waves_a_quarter] += resident_bytes() / waves_a_quarter;
    }
    for (int i = 0; i < 4; i++) fprintf(stderr, "quarter %d: %.1f MiB\n", i + 1, resident[i] / (1 << 20));
    fprintf(stderr, "growth %.4f\n", resident[3] / resident[1]);
}
