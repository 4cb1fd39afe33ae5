// A limit below the heap's earlier peak leaves room, however it is set, and at every moment for a
// thread that is mapping memory. A bad pointer is still only an error.
#include "filter.h"

static const struct rlimit LIMIT = {256 * MIB, 256 * MIB};
static _Atomic int is_mapping, is_set;

static void expect_room(void) {
    void *room = mmap(NULL, 16 * MIB, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    MUST(room != MAP_FAILED && munmap(room, 16 * MIB) == 0);
}

static void by_system_call(void) {
    MUST(syscall(SYS_setrlimit, RLIMIT_AS, &LIMIT) == 0);
    expect_room();
}

static void by_process_id(void) {
    MUST(prlimit(getpid(), RLIMIT_AS, &LIMIT, NULL) == 0);
    expect_room();
}

static void *by_own_id(void *result) {
    MUST(prlimit(gettid(), RLIMIT_AS, &LIMIT, NULL) == 0);
    expect_room();
    return result;
}

static void by_thread_id(void) { in_thread(by_own_id, NULL); }

#pragma GCC diagnostic ignored "-Wrestrict"
static void under_a_filter(void) {
    struct sock_filter rules[] = {LOAD(nr), ALLOW(prlimit64), ONLY_MEMORY_CALLS};
    struct rlimit both = LIMIT;
    pid_t self = getpid();
    install(FILTER(rules));
    MUST(prlimit(self, RLIMIT_AS, &both, &both) == 0);
    expect_room();
}

static void *keep_mapping(void *result) {
    while (!is_set) expect_room(), is_mapping = 1;
    return result;
}

static void beside_a_thread(void) {
    pthread_t thread = start_thread(keep_mapping, NULL);
    while (!is_mapping) sched_yield();
    set_limit(RLIMIT_AS, LIMIT.rlim_cur);
    is_set = 1;
    join(thread);
}

int main(void) {
    static void *blocks[512];
    warm_up();
    for (size_t i = 0; i < COUNT(blocks); i++) MUST(blocks[i] = malloc(MIB));
    for (size_t i = 0; i < COUNT(blocks); i++) free(blocks[i]);
    MUST(syscall(SYS_prlimit64, 0, RLIMIT_AS, 8, NULL) == -1 && errno == EFAULT);
    in_child(by_system_call);
    in_child(by_process_id);
    in_child(by_thread_id);
    in_child(under_a_filter);
    in_child(beside_a_thread);
    return ok();
}
