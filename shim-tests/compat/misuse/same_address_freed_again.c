// Freeing one address again and again is no double free if it was allocated in between, even when
// the block still holds what the allocator wrote there, and when threads take turns.
#include <malloc.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

enum { TURNS = 600 };
static const size_t sizes[] = {1, 64, 1000, 5000, 50000, 200000};
static pthread_barrier_t turn;
static void *handed;

static void *take(int round) {
    size_t size = sizes[round * (sizeof sizes / sizeof *sizes) / TURNS];
    return round % 5 ? malloc(size) : memalign(256, size);
}

static void *free_handed(void *unused) {
    for (int round = 0; round < TURNS; round++) {
        pthread_barrier_wait(&turn);
        free(handed);
        for (int i = 0; i < round % 4; i++) free(take(round));
        pthread_barrier_wait(&turn);
    }
    return unused;
}

int main(void) {
    for (int i = 0; i < 20000; i++)
        if (!malloc(256)) return 2;
    pthread_t thread;
    pthread_barrier_init(&turn, NULL, 2);
    pthread_create(&thread, NULL, free_handed, NULL);
    for (int round = 0; round < TURNS; round++) {
        for (int i = 0; i < 20; i++) free(take(round));
        handed = take(round);
        pthread_barrier_wait(&turn);
        pthread_barrier_wait(&turn);
    }
    pthread_join(thread, NULL);
    puts("ok");
}
