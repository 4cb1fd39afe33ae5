// A crowd shares pages. Its threads pass blocks around while the heap is trimmed and forked, and no
// block is ever handed out twice, misaligned or, from calloc, dirty.
#include "footprint.h"

enum { THREADS = 64, SLOTS = 4096, TURNS = 40000 };
static size_t *slots[SLOTS];
static pthread_barrier_t started;

// Each word of a block holds its address, except the first, which holds their number.
static size_t *make(void) {
    size_t words = mixed_size(11) / 8, kind = next_random() % 4;
    size_t *block = kind == 0 ? calloc(words, 8) : kind == 1 ? memalign(256, 8 * words) : malloc(8 * words);
    if (!block || (size_t)block % (kind == 1 ? 256 : 16)) abort();
    for (size_t i = 0; i < words; i++) {
        if (kind == 0 && block[i]) abort();
        block[i] = i ? (size_t)block : words;
    }
    return block;
}

static void drop(size_t *block) {
    for (size_t i = 1; block && i < block[0]; i++)
        if (block[i] != (size_t)block) abort();
    free(block);
}

static void swap_blocks(int turns) {
    while (turns--) {
        size_t *passing = make();
        drop(__atomic_exchange_n(&slots[next_random() % SLOTS], make(), __ATOMIC_ACQ_REL));
        drop(passing);
    }
}

static void *work(void *number) {
    random_state += (long)number * 977;
    swap_blocks(1);
    pthread_barrier_wait(&started);
    swap_blocks(TURNS / 2);
    if ((long)number % 16 == 0) {
        malloc_trim(0);
        pid_t child = fork();
        if (child == 0) swap_blocks(TURNS / 2), _exit(0);
        await_child(child);
    }
    swap_blocks(TURNS / 2);
    return NULL;
}

int main(void) {
    pthread_barrier_init(&started, NULL, THREADS);
    run_threads(THREADS, work);
    return keeps_promise();
}
