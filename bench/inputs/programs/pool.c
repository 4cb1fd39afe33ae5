// Usage: pool THREADS. Workers take turns at 6,000 requests, two at a time. A request does nothing
// but allocate and free a thousand blocks of 16 B to 64 KiB, most of them small.
#include <pthread.h>
#include <semaphore.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

enum { REQUESTS = 6000, BLOCKS = 200, PHASES = 5, KEPT = 16, AT_ONCE = 2, MOST_THREADS = 1000 };

static sem_t turns[MOST_THREADS];
static long threads;

static void *new_block(uint64_t *state) {
    *state = *state * 6364136223846793005u + 1442695040888963407u;
    int one = (*state >> 33) % 12, other = (*state >> 43) % 12;
    size_t least = (size_t)16 << (one < other ? one : other), size = least + (*state >> 20) % least;
    return memset(malloc(size), 1, size < 256 ? size : 256);
}

static void *work(void *number) {
    uint64_t state = (uintptr_t)number;
    void *kept[KEPT] = {0}, *blocks[BLOCKS];
    for (int request = 0; request < REQUESTS / threads; request++) {
        sem_wait(&turns[(long)number]);
        for (int phase = 0; phase < PHASES; phase++) {
            for (int i = 0; i < BLOCKS; i++) blocks[i] = new_block(&state);
            free(kept[request % KEPT]);
            kept[request % KEPT] = blocks[0];
            for (int i = 1; i < BLOCKS; i++) free(blocks[i]);
        }
        sem_post(&turns[((long)number + AT_ONCE) % threads]);
    }
    return NULL;
}

int main(int count, char **arguments) {
    threads = count == 2 ? atol(arguments[1]) : 0;
    if (threads < AT_ONCE || threads > MOST_THREADS || threads % AT_ONCE) return 2;
    pthread_t workers[MOST_THREADS];
    for (long i = 0; i < threads; i++) sem_init(&turns[i], 0, i < AT_ONCE);
    for (long i = 0; i < threads; i++)
        if (pthread_create(&workers[i], NULL, work, (void *)i)) return 1;
    for (long i = 0; i < threads; i++) pthread_join(workers[i], NULL);
}
