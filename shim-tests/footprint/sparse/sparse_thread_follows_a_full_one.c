// One thread keeps filling and freeing a scratch block. After each turn another keeps a barely used
// buffer of that size. On glibc they have an arena each, so the buffers never hold the scratch block's
// pages. Here they may meet in a lender's arena, in the one for long blocks, or in one that both were dealt.
#include "footprint.h"

static size_t block_size;
static int has_gaps;
static pthread_barrier_t turn;
static sem_t seated;

static void *take_turns(void *fills) {
    release(fill(fills && has_gaps ? 32 * MIB : MIB, 100000), 16);
    sem_post(&seated);
    for (size_t i = 0; i < 300 * MIB / block_size; i++) {
        pthread_barrier_wait(&turn);
        if (fills) free(filled(block_size));
        pthread_barrier_wait(&turn);
        if (!fills) use(block_size, 1);
    }
    return NULL;
}

static void take_a_seat(void) { free(filled(5000)); }

static void run_pair(int threads_between, long first_fills) {
    pthread_t pair[2];
    for (long i = 0; i < 2; i++) {
        if (pthread_create(&pair[i], NULL, take_turns, (void *)(i ^ first_fills))) abort();
        sem_wait(&seated);
        if (i == 0) park_threads(threads_between, take_a_seat);
    }
    for (int i = 0; i < 2; i++) pthread_join(pair[i], NULL);
}

// The last digit chooses how the threads meet.
static void run(size_t size) {
    int arenas = 4 * sysconf(_SC_NPROCESSORS_ONLN), way = size % 10;
    block_size = size, has_gaps = way == 1;
    pthread_barrier_init(&turn, NULL, 2);
    sem_init(&seated, 0, 0);
    run_pair(way == 2 ? (arenas < 32 ? arenas : 32) - 1 : 0, way != 3);
}

int main(void) { return FOR_SIZES(run, 100001, 100002, 40002, 1000000, 1000003, 3000000); }
