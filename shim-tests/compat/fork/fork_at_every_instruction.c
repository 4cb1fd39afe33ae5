// A fork can catch another thread at any instruction of `malloc` or `free`. The child must still
// free what it inherits, and hand out each block only once. On x86-64 that thread is
// single-stepped, with a fork at each step; elsewhere it runs freely.
#include <semaphore.h>
#include <time.h>
#include <ucontext.h>

#include "case.h"

enum { RECYCLED = 1000, GROWING = 8000, ORPHANED = 3000, MOST_FORKS = 3000 };
static const size_t SIZES[] = {RECYCLED, GROWING, ORPHANED};
static sem_t stopped, forked;
static _Atomic int is_forking, is_done;
static void *orphan;

static void step(int signal, siginfo_t *info, void *context) {
#ifdef __x86_64__
    enum { TRAP_FLAG = 0x100 };
    greg_t *flags = &((ucontext_t *)context)->uc_mcontext.gregs[REG_EFL];
    *flags = is_done ? *flags & ~TRAP_FLAG : *flags | TRAP_FLAG;
#endif
    // A fork that takes long is waiting for a lock of this thread's, which must then go on.
    if (is_forking) return;
    while (sem_trywait(&forked) == 0) {}
    struct timespec deadline;
    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_sec += (deadline.tv_nsec += 50000000) / 1000000000;
    deadline.tv_nsec %= 1000000000;
    is_forking = 1;
    sem_post(&stopped);
    sem_timedwait(&forked, &deadline);
}

// Recycles a freed block, grows a page, and takes over the page of a thread that has ended.
static void *allocate_in_steps(void *result) {
    for (int i = 0; i < 3; i++) new_block(RECYCLED, 1);
    new_block(GROWING, 1);
    raise(SIGTRAP);
    for (int i = 0; i < 4; i++) free(malloc(RECYCLED));
    MUST(malloc(GROWING) && malloc(ORPHANED));
    is_done = 1;
    raise(SIGTRAP);
    return result;
}

static void *expect_distinct_blocks(void *result) {
    for (size_t kind = 0; kind < COUNT(SIZES); kind++) {
        long *blocks[12];
        for (long i = 0; i < 12; i++) MUST(blocks[i] = malloc(SIZES[kind])), *blocks[i] = i;
        for (long i = 0; i < 12; i++) CHECK(*blocks[i] == i, "a block came twice");
    }
    return result;
}

static void *free_orphan(void *result) { return free(orphan), result; }

static void child(void) {
    in_thread(free_orphan, NULL);
    in_thread(expect_distinct_blocks, NULL);
}

static void *leave_a_block(void *unused) { return new_block(ORPHANED, 1); }

int main(void) {
    warm_up();
    orphan = in_thread(leave_a_block, NULL);
    struct sigaction action = {.sa_sigaction = step, .sa_flags = SA_SIGINFO};
    MUST(sigaction(SIGTRAP, &action, NULL) == 0);
    MUST(sem_init(&stopped, 0, 0) == 0 && sem_init(&forked, 0, 0) == 0);
    start_thread(allocate_in_steps, NULL);
    for (int i = 0; i < MOST_FORKS && !is_done; i++) {
        sem_wait(&stopped);
        in_child(child);
        is_forking = 0;
        sem_post(&forked);
    }
    return ok();
}
