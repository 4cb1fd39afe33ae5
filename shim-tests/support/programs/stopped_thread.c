// Like a garbage collector, stops another thread in a signal handler and goes on allocating. That
// thread keeps thinning out a large heap, so the signal often finds it in the page manager.
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <sys/prctl.h>

#include "footprint.h"

static sem_t stopped, resumed;
static _Atomic int is_done;

static void stop(int signal) {
    sem_post(&stopped);
    while (sem_wait(&resumed)) continue;
}

static void *thin_out(void *unused) {
    while (!is_done) {
        struct blocks blocks = fill(80 * MIB, 2000);
        for (size_t i = 0; i < blocks.count; i++)
            if (i % 30) free(blocks.at[i]), blocks.at[i] = NULL;
        release(blocks, 0);
    }
    return NULL;
}

// With a filter, even one that allows everything, the page manager cannot block signals.
static void install_filter(void) {
    struct sock_filter allow = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
    struct sock_fprog filter = {1, &allow};
    if (prctl(PR_SET_NO_NEW_PRIVS, 1L, 0L, 0L, 0L) || prctl(PR_SET_SECCOMP, (long)SECCOMP_MODE_FILTER, &filter)) abort();
}

int main(int count, char **arguments) {
    pthread_t thread;
    use_small_blocks(2 * MIB);
    if (count > 1) install_filter();
    void *earlier = NULL;
    signal(SIGUSR1, stop);
    if (pthread_create(&thread, NULL, thin_out, NULL)) abort();
    for (int round = 0; round < 150; round++) {
        // Enough pages of its own for the page manager to pause this thread.
        for (size_t size = 11000; size < 80000; size += 6000) free(use(size, 1));
        usleep(300 + next_random() % 1000);
        pthread_kill(thread, SIGUSR1);
        sem_wait(&stopped);
        free(earlier), earlier = use(32, 32);
        sem_post(&resumed);
    }
    // Until the other thread has ended its step, this one may still be using the system allocator.
    is_done = 1;
    pthread_join(thread, NULL);
    return finish();
}
