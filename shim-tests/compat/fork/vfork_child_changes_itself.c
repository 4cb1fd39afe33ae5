// What a child that shares its parent's memory does to itself stays its own. A child with a copy of
// that memory is no such child, even if it was made without fork handlers.
#include <sys/syscall.h>

#include "filter.h"

static const struct rlimit small = {400 * MIB, 400 * MIB};

static void limit_data(void) { MUST(setrlimit(RLIMIT_DATA, &small) == 0); }
static void limit_by_id(void) { MUST(prlimit(getpid(), RLIMIT_AS, &small, NULL) == 0); }
static void limit_directly(void) { MUST(syscall(SYS_prlimit64, 0, RLIMIT_AS, &small, NULL) == 0); }

static void filter_then_limit(void) {
    struct sock_filter rules[] = {LOAD(nr), ON(SYS_getpid, SECCOMP_RET_KILL_PROCESS), ANSWER(SECCOMP_RET_ALLOW)};
    MUST(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    install(&(struct sock_fprog){COUNT(rules), rules});
    install(&(struct sock_fprog){COUNT(rules), rules});
    limit_data();
    MUST(setgid(getgid()) == 0);
}

static int run(void *change) {
    ((void (*)(void))change)();
    execle("/bin/true", "true", NULL, (char *[]){NULL});
    _exit(1);
}

static int gets_huge_pages(void) {
    void *chain = new_chain(500, 32 * MIB);
    FILE *mappings = fopen("/proc/self/smaps", "r");
    int is_advised = 0;
    for (char line[512]; fgets(line, sizeof line, mappings);)
        is_advised |= !strncmp(line, "VmFlags:", 8) && strstr(line, " hg");
    fclose(mappings);
    free_chain(chain);
    malloc_trim(0);
    return is_advised;
}

// Small blocks may still fill mimalloc's gaps after a fallback.
static int mimalloc_grows(void) { return (uintptr_t)malloc(MIB) - window_start < window_end - window_start; }

static void start_children(void) {
    static char stack[256 * KIB] __attribute__((aligned(16)));
    void (*const changes[])(void) = {limit_data, limit_by_id, limit_directly, filter_then_limit};
    for (volatile size_t i = 0; i < COUNT(changes); i++) {
        expect_success(clone(run, stack + sizeof stack, CLONE_VM | CLONE_VFORK | SIGCHLD, changes[i]));
        pid_t child = vfork();
        if (child == 0) run(changes[i]);
        expect_success(child);
    }
}

static void keep_heap(void) {
    warm_up();
    int got_them = gets_huge_pages();
    start_children();
    CHECK(!window_end || mimalloc_grows(), "the parent left mimalloc");
    CHECK(!got_them || gets_huge_pages(), "the parent lost its huge pages");
}

int main(void) {
    in_child(keep_heap);
    start_children();
    warm_up();
    pid_t copy = syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0);
    if (copy == 0) {
        for (int i = 0; i < 100; i++) MUST(malloc(MIB));
        set_limit(RLIMIT_AS, 400 * MIB);
        CHECK(!mimalloc_grows(), "the limit of a child with its own memory went unnoticed");
        _exit(0);
    }
    expect_success(copy);
    return ok();
}
