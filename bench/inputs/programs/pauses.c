// Usage: pauses free|malloc. A cache of 280 MiB drops 19 entries in 20, in scattered order, and fills
// again. Reports on standard error the longest call of that function from the drop onwards.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { ENTRIES = 250000, STRIDE = 7919 };

static char *entries[ENTRIES];
static double longest_free, longest_malloc;

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}

static void note(double *longest, double start) {
    double taken = now() - start;
    if (taken > *longest) *longest = taken;
}

static void fill(void) {
    for (int i = 0; i < ENTRIES; i++) {
        if (entries[i]) continue;
        size_t size = 512 << random() % 3;
        double start = now();
        entries[i] = malloc(size);
        note(&longest_malloc, start);
        memset(entries[i], 1, size);
    }
}

static void drop(void) {
    for (long i = 0; i < ENTRIES; i++) {
        if (random() % 20 == 0) continue;
        char **entry = &entries[i * STRIDE % ENTRIES], *block = *entry;
        *entry = NULL;
        double start = now();
        free(block);
        note(&longest_free, start);
    }
}

int main(int count, char **arguments) {
    if (count != 2) return 2;
    fill();
    longest_malloc = 0;
    drop();
    fill();
    fprintf(stderr, "seconds %.7f\n", strcmp(arguments[1], "free") ? longest_malloc : longest_free);
}
