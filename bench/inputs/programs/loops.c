// Loops that do little but allocate. Usage: loops single|threads|cross-thread|inherited|equal|large|roomy [MILLIONS]
// Each prints a checksum of what it stored, so that a wrong allocator changes the output.
// Build with: cc -O2 -fno-builtin -pthread
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { SLOTS = 256, THREADS = 4, BATCH = 4096, QUEUED_BATCHES = 16, LARGE_SLOTS = 8 };
enum { INHERITED_BLOCKS = 5000, STEPS_A_THREAD = 100000, OBJECTS = 50000, OBJECT_BYTES = 240 };

static long steps;

static inline uint32_t next_random(uint64_t *state) {
    *state = *state * 6364136223846793005u + 1442695040888963407u;
    return *state >> 33;
}

// A block of 16 to 143 bytes whose first byte is set.
static inline unsigned char *small_block(uint64_t *state) {
    uint32_t random = next_random(state);
    unsigned char *block = malloc(16 + random % 128);
    *block = random >> 8;
    return block;
}

// Replaces the oldest of a few live blocks, again and again.
static void *churn(void *seed) {
    uint64_t state = (uintptr_t)seed, sum = 0;
    unsigned char *slots[SLOTS];
    for (int i = 0; i < SLOTS; i++) slots[i] = small_block(&state);
    for (unsigned long step = 0, end = steps; step < end; step++) {
        unsigned char **slot = &slots[step % SLOTS];
        sum += **slot;
        free(*slot);
        *slot = small_block(&state);
    }
    for (int i = 0; i < SLOTS; i++) free(slots[i]);
    return (void *)(uintptr_t)sum;
}

static uint64_t single(void) { return (uintptr_t)churn((void *)1); }

static uint64_t threads(void) {
    pthread_t workers[THREADS];
    uint64_t sum = 0;
    steps /= THREADS;
    for (uintptr_t i = 0; i < THREADS; i++)
        if (pthread_create(&workers[i], NULL, churn, (void *)(i + 1))) abort();
    for (int i = 0; i < THREADS; i++) {
        void *part;
        pthread_join(workers[i], &part);
        sum += (uintptr_t)part;
    }
    return sum;
}

// Blocks change hands a batch at a time, so that the queue costs next to nothing.
static struct {
    pthread_mutex_t lock;
    pthread_cond_t moved;
    long filled, emptied;
    unsigned char *batches[QUEUED_BATCHES][BATCH];
} queue = {.lock = PTHREAD_MUTEX_INITIALIZER, .moved = PTHREAD_COND_INITIALIZER};

static void wait_until_past(const long *counter, long value) {
    pthread_mutex_lock(&queue.lock);
    while (*counter <= value) pthread_cond_wait(&queue.moved, &queue.lock);
    pthread_mutex_unlock(&queue.lock);
}

static void advance(long *counter) {
    pthread_mutex_lock(&queue.lock);
    ++*counter;
    pthread_mutex_unlock(&queue.lock);
    pthread_cond_signal(&queue.moved);
}

static void *produce(void *seed) {
    uint64_t state = (uintptr_t)seed;
    for (long batch = 0; batch < steps / BATCH; batch++) {
        wait_until_past(&queue.emptied, batch - QUEUED_BATCHES);
        unsigned char **blocks = queue.batches[batch % QUEUED_BATCHES];
        for (int i = 0; i < BATCH; i++) blocks[i] = small_block(&state);
        advance(&queue.filled);
    }
    return NULL;
}

static uint64_t cross_thread(void) {
    pthread_t producer;
    uint64_t sum = 0;
    if (pthread_create(&producer, NULL, produce, (void *)1)) abort();
    for (long batch = 0; batch < steps / BATCH; batch++) {
        wait_until_past(&queue.filled, batch);
        unsigned char **blocks = queue.batches[batch % QUEUED_BATCHES];
        for (int i = 0; i < BATCH; i++) {
            sum += *blocks[i];
            free(blocks[i]);
        }
        advance(&queue.emptied);
    }
    pthread_join(producer, NULL);
    return sum;
}

// After Larson and Krishnan's model of a server: each thread replaces random blocks of 16 to 1,000
// bytes for a while, and then leaves them all to a new thread.
struct connection {
    unsigned char *blocks[INHERITED_BLOCKS];
    uint64_t state, sum;
};

static void *serve(void *argument) {
    struct connection *own = argument;
    uint64_t state = own->state, sum = 0;
    for (int step = 0; step < STEPS_A_THREAD; step++) {
        unsigned char **slot = &own->blocks[next_random(&state) % INHERITED_BLOCKS];
        if (*slot) sum += **slot;
        free(*slot);
        *slot = malloc(16 + next_random(&state) % 985);
        **slot = step;
    }
    own->state = state;
    own->sum += sum;
    return NULL;
}

static void *hand_on(void *connection) {
    for (long done = 0; done < steps / THREADS; done += STEPS_A_THREAD) {
        pthread_t next;
        if (pthread_create(&next, NULL, serve, connection)) abort();
        pthread_join(next, NULL);
    }
    return NULL;
}

static uint64_t inherited(void) {
    static struct connection connections[THREADS];
    pthread_t starters[THREADS];
    uint64_t sum = 0;
    for (int i = 0; i < THREADS; i++) {
        connections[i].state = i + 1;
        if (pthread_create(&starters[i], NULL, hand_on, &connections[i])) abort();
    }
    for (int i = 0; i < THREADS; i++) {
        pthread_join(starters[i], NULL);
        sum += connections[i].sum;
    }
    return sum;
}

// Replaces random objects, all of one size, in a cache that is full.
static uint64_t equal(void) {
    static unsigned char *objects[OBJECTS];
    uint64_t state = 1, sum = 0;
    for (int i = 0; i < OBJECTS; i++) objects[i] = memset(malloc(OBJECT_BYTES), i, OBJECT_BYTES);
    for (long step = 0; step < steps; step++) {
        unsigned char **slot = &objects[next_random(&state) % OBJECTS];
        sum += **slot;
        free(*slot);
        *slot = memset(malloc(OBJECT_BYTES), step, OBJECT_BYTES);
    }
    for (int i = 0; i < OBJECTS; i++) free(objects[i]);
    return sum;
}

// Blocks of 256 KiB to 16 MiB, each written in full. Here a step is a kibibyte.
static uint64_t large(void) {
    unsigned char *slots[LARGE_SLOTS] = {0};
    uint64_t state = 1, sum = 0;
    for (long done = 0; done < steps;) {
        unsigned char **slot = &slots[next_random(&state) % LARGE_SLOTS];
        size_t least = (size_t)256 << 10 << next_random(&state) % 6;
        size_t size = least + next_random(&state) % least;
        if (*slot) sum += **slot;
        free(*slot);
        *slot = memset(malloc(size), size >> 10, size);
        done += size >> 10;
    }
    for (int i = 0; i < LARGE_SLOTS; i++) free(slots[i]);
    return sum;
}

// Takes a buffer of 8 KiB to 16 MiB, uses its first byte and frees it.
static uint64_t roomy(void) {
    uint64_t state = 1, sum = 0;
    for (long step = 0; step < steps; step++) {
        unsigned char *block = malloc((size_t)8192 << next_random(&state) % 12);
        *block = step;
        sum += *block;
        free(block);
    }
    return sum;
}

static const struct {
    const char *name;
    uint64_t (*run)(void);
    double millions;
} LOOPS[] = {
    {"single", single, 50},
    {"threads", threads, 60},
    {"cross-thread", cross_thread, 6},
    {"inherited", inherited, 20},
    {"equal", equal, 10},
    {"large", large, 2},
    {"roomy", roomy, 1},
};

int main(int count, char **arguments) {
    for (size_t i = 0; count > 1 && i < sizeof LOOPS / sizeof *LOOPS; i++) {
        if (strcmp(arguments[1], LOOPS[i].name)) continue;
        steps = 1e6 * (count > 2 ? atof(arguments[2]) : LOOPS[i].millions);
        printf("%llu\n", (unsigned long long)LOOPS[i].run());
        return 0;
    }
    fputs("usage: loops single|threads|cross-thread|inherited|equal|large|roomy [MILLIONS]\n", stderr);
    return 2;
}
