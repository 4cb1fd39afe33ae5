// Maps, moves and unmaps known amounts of anonymous memory, or holds blocks that only look like it.
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>

#include "case.h"

#define SITE static __attribute__((noinline))

static void *volatile sink;

static inline __attribute__((always_inline)) char *map(size_t mib, int flags) {
    char *start = mmap(0, mib * MIB, PROT_READ | PROT_WRITE, MAP_ANONYMOUS | flags, -1, 0);
    MUST(start != MAP_FAILED);
    // Huge pages would make untouched parts resident.
    madvise(start, mib * MIB, MADV_NOHUGEPAGE);
    return start;
}

SITE void touch_half(void) { memset(map(16, MAP_PRIVATE), 1, 8 * MIB); }
SITE void only_reserve(void) { sink = map(64, MAP_PRIVATE); }
SITE void share(void) { memset(map(3, MAP_SHARED), 1, 3 * MIB); }
SITE char *to_be_moved(void) { return sink = memset(map(2, MAP_PRIVATE), 1, 2 * MIB); }
SITE void grow(char *old) { memset(mremap(old, 2 * MIB, 5 * MIB, MREMAP_MAYMOVE), 1, 5 * MIB); }
SITE void move_break(void) { memset(sbrk(6 * MIB), 1, 6 * MIB); }

SITE void cut_middle(void) {
    char *start = memset(map(10, MAP_PRIVATE), 1, 10 * MIB);
    MUST(munmap(start + 2 * MIB, 6 * MIB) == 0 && munmap(start + 1, MIB) == -1);
    MUST(mremap(start, 2 * MIB, 9 * MIB, 0) == MAP_FAILED);
}

static void *hold_blocks(void *unused) {
    for (int i = 0; i < 20000; i++) sink = memset(malloc(1000), 1, 1000);
    return unused;
}

static atomic_int is_stopped, is_ending;

static void stay_stopped(int signal) {
    for (is_stopped = 1; is_stopped;) usleep(100);
}

static void *allocate(void *unused) {
    while (!is_ending) free(sink = malloc(64));
    return unused;
}

SITE char *freed_by_collector(void) { return sink = map(1, MAP_PRIVATE); }

// As a garbage collector does.
static void map_while_stopped(int only_unmaps) {
    pthread_t thread;
    char *old[60];
    for (int i = 0; i < 60 && only_unmaps; i++) old[i] = freed_by_collector();
    signal(SIGUSR1, stay_stopped);
    MUST(pthread_create(&thread, NULL, allocate, NULL) == 0);
    for (int round = 0; round < (only_unmaps ? 60 : 15); round++) {
        usleep(2000);
        pthread_kill(thread, SIGUSR1);
        while (!is_stopped) usleep(100);
        MUST(munmap(only_unmaps ? old[round] : map(1, MAP_PRIVATE), MIB) == 0);
        is_stopped = 0;
    }
    is_ending = 1;
    pthread_join(thread, NULL);
    free(sink = malloc(64));
}

int main(int count, char **arguments) {
    if (strcmp(arguments[1], "stopped") == 0) return map_while_stopped(0), 0;
    if (strcmp(arguments[1], "unmap-stopped") == 0) return map_while_stopped(1), 0;
    pthread_t thread;
    MUST(pthread_create(&thread, NULL, hold_blocks, NULL) == 0 && pthread_join(thread, NULL) == 0);
    touch_half();
    sink = memset(malloc(40 * MIB), 1, 40 * MIB);
    only_reserve();
    share();
    grow(to_be_moved());
    cut_middle();
    move_break();
}
