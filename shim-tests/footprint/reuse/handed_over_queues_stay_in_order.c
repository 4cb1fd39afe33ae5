// Threads take turns to replace the blocks of each other's queues from end to end. Successive blocks
// of one size should go on lying side by side, or the processor could not prefetch them.
#include "footprint.h"

enum { THREADS = 4, PASSES = 100, BLOCKS = 8000, SIZES = 4 };
static struct { char *block; long size; } queues[THREADS][BLOCKS];
static pthread_barrier_t pass_ended;
static _Atomic unsigned started;

static void *replace_blocks(void *unused) {
    unsigned me = started++, seed = me;
    for (int pass = 0; pass < PASSES; pass++) {
        for (int turn = 0; turn < THREADS; turn++) {
            for (int i = 0; turn == (int)me && i < BLOCKS; i++) {
                __auto_type slot = &queues[(me + pass) % THREADS][i];
                free(slot->block);
                slot->size = 16 * (1 + rand_r(&seed) % SIZES);
                slot->block = filled(slot->size);
            }
            pthread_barrier_wait(&pass_ended);
        }
    }
    return unused;
}

int main(void) {
    fill(4 * MIB, 1000); // glibc serves a program's first blocks
    pthread_barrier_init(&pass_ended, NULL, THREADS);
    run_threads(THREADS, replace_blocks);
    long jumps = 0;
    intptr_t latest[SIZES] = {0};
    for (int i = 0; i < THREADS * BLOCKS; i++) {
        __auto_type slot = &queues[i / BLOCKS][i % BLOCKS];
        jumps += labs((intptr_t)slot->block - latest[slot->size / 16 - 1]) != slot->size;
        latest[slot->size / 16 - 1] = (intptr_t)slot->block;
    }
    dprintf(2, "%ld of %d blocks lie apart from the one before\n", jumps, THREADS * BLOCKS);
    failures += jumps > THREADS * BLOCKS / 2;
    return finish();
}
