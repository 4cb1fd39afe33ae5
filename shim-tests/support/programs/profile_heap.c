// Heaps of known shape. The first argument names one.
#include <errno.h>
#include <fenv.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "profile_sites.h"

#define MIB (1 << 20)

SITE(early) SITE(at_peak) SITE(kept) SITE(brief) SITE(slow) SITE(in_child) SITE(in_thread)
FRAME void *grown(void *block, size_t size) { return sink = realloc(block, size); }
FRAME void *zeroed(void) { return sink = calloc(10, 30); }
FRAME void *aligned(void) { return sink = aligned_alloc(256, 512); }

static void churn(long rounds) {
    while (rounds--) free(brief(100));
}

static void phases(void) {
    free(early(20 * MIB));
    kept(10 * MIB);
    void *block = at_peak(50 * MIB);
    usleep(30000);
    free(block);
    usleep(30000);
    churn(200000);
    block = slow(5 * MIB);
    usleep(30000);
    free(block);
}

static void family(void) {
    void *block = grown(early(100), 5000);
    volatile size_t too_much = SIZE_MAX / 2;
    if (grown(block, too_much)) abort();
    zeroed();
    free(aligned());
    free(brief(0));
    if (grown(slow(70), 0)) abort();
}

static void forks(char *self) {
    void *inherited = kept(30 * MIB);
    for (int child = 0; child < 2; child++) {
        if (fork() == 0) {
            if (child == 1) free(inherited);
            in_child(10 * MIB);
            if (child == 1) execl(self, self, "family", NULL);
            _exit(0);
        }
        wait(NULL);
    }
}

static void *exchange(void *mailbox) {
    for (int round = 0; round < 50000; round++)
        free(__atomic_exchange_n((void **)mailbox, in_thread(200), __ATOMIC_ACQ_REL));
    return NULL;
}

static void threads(void) {
    pthread_t all[4];
    void *mailbox = NULL;
    for (int i = 0; i < 4; i++) pthread_create(&all[i], NULL, exchange, &mailbox);
    for (int i = 0; i < 4; i++) pthread_join(all[i], NULL);
}

// Allocates from 2^depth different stacks.
FRAME void branch(int depth) {
    if (depth == 0) {
        kept(8);
    } else {
        branch(depth - 1);
        NO_TAIL_CALL();
        branch(depth - 1);
    }
    NO_TAIL_CALL();
}

static int state_is_untouched(void) {
    errno = 12345;
    feclearexcept(FE_ALL_EXCEPT);
    churn(100000);
    return errno == 12345 && !fetestexcept(FE_ALL_EXCEPT);
}

// Strict mode allows no futex, and turns off the time-stamp counter.
static void strict(void) {
    churn(10);
    if (prctl(PR_SET_SECCOMP, 1)) perror("strict seccomp"), exit(1);
    churn(10);
    syscall(SYS_exit, 0);
}

static volatile sig_atomic_t interruptions;

// Never touches the heap's free lists while `churn` does, as its size class is another.
static void interrupt(int signal) {
    free(slow(500));
    interruptions++;
}

static void interrupted(void) {
    churn(1), interrupt(0);
    signal(SIGALRM, interrupt);
    ualarm(200, 200);
    while (interruptions < 500) churn(100);
    ualarm(0, 0);
}

static void *idle(void *unused) { return unused; }

int main(int count, char **arguments) {
#define IS(name) (strcmp(arguments[1], name) == 0)
    if (IS("phases")) phases();
    if (IS("family")) family();
    if (IS("forks")) forks(arguments[0]);
    if (IS("threads")) threads();
    if (IS("branches")) branch(14);
    for (int i = 0; IS("hoard") && i < 20000; i++) kept(8);
    if (IS("churn")) churn(atol(arguments[2]));
    if (IS("strict")) strict();
    if (IS("interrupted")) pthread_create(&(pthread_t){0}, NULL, idle, NULL), interrupted();
    if (IS("state")) return !state_is_untouched();
    if (IS("signal")) kept(40 * MIB), raise(atoi(arguments[2])), _exit(7);
}
