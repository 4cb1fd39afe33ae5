// Like a garbage collector, stops another thread in a signal handler and goes on allocating. That
// thread keeps thinning out a large heap, so the signal often finds it in the page manager.
#include <signal.h>

#include "footprint.h"

static sem_t stopped, resumed;

static void stop(int signal) {
    sem_post(&stopped);
    while (sem_wait(&resumed)) continue;
}

static void *thin_out(void *unused) {
    for (;;) {
        struct blocks blocks = fill(80 * MIB, 2000);
        for (size_t i = 0; i < blocks.count; i++)
            if (i % 30) free(blocks.at[i]), blocks.at[i] = NULL;
        release(blocks, 0);
    }
}

int main(void) {
    pthread_t thread;
    use_small_blocks(2 * MIB);
    signal(SIGUSR1, stop);
    if (pthread_create(&thread, NULL, thin_out, NULL)) abort();
    for (int round = 0; round < 300; round++) {
        // Enough pages of its own for the page manager to pause this thread.
        for (size_t size = 11000; size < 80000; size += 6000) free(use(size, 1));
        usleep(300 + next_random() % 1000);
        pthread_kill(thread, SIGUSR1);
        sem_wait(&stopped);
        free(malloc(32));
        sem_post(&resumed);
    }
    return finish();
}
