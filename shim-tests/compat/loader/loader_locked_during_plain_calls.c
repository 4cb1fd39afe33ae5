// While another thread is parked inside dl_iterate_phdr, as a garbage collector can leave one, calls
// that take no lock in glibc still return, and so does fork.
#include "case.h"

#include <link.h>
#include <semaphore.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

static sem_t parked, released;

static int park(struct dl_phdr_info *object, size_t size, void *unused) {
    sem_post(&parked);
    sem_wait(&released);
    return 1;
}

static void *walk(void *result) { return dl_iterate_phdr(park, NULL), result; }

static void change_nothing(void) { MUST(setgid(getgid()) == 0); }

int main(void) {
    alarm(TIME_LIMIT);
    sem_init(&parked, 0, 0);
    sem_init(&released, 0, 0);
    pthread_t thread = start_thread(walk, NULL);
    sem_wait(&parked);
    MUST(syscall(SYS_gettid) > 0 && prctl(PR_GET_DUMPABLE) >= 0);
    warm_up();
    malloc_trim(0);
    in_child(change_nothing);
    sem_post(&released);
    join(thread);
    return ok();
}
