// Seccomp filters for the cases.
#pragma once
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "case.h"

#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define ANSWER(action) BPF_STMT(BPF_RET | BPF_K, action)
#define ON(value, action) BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value, 0, 1), ANSWER(action)
#define ALLOW(call) ON(SYS_##call, SECCOMP_RET_ALLOW)
#define REFUSE(call, error) ON(SYS_##call, SECCOMP_RET_ERRNO | (error))
#define FORBID(call) ON(SYS_##call, SECCOMP_RET_TRAP)

// Ends a filter: allows what glibc's malloc calls, and reporting a result, and nothing else.
#define ONLY_MEMORY_CALLS \
    ALLOW(brk), ALLOW(mmap), ALLOW(munmap), ALLOW(mremap), ALLOW(mprotect), ALLOW(futex), \
    ALLOW(getrandom), ALLOW(clock_gettime), ALLOW(write), ALLOW(exit_group), \
    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_madvise, 0, 3), \
    LOAD(args[2]), ON(MADV_DONTNEED, SECCOMP_RET_ALLOW), ANSWER(SECCOMP_RET_TRAP)

#ifndef MADV_GUARD_INSTALL
#define MADV_GUARD_INSTALL 102
#endif

// glibc tries to read the overcommit setting when a thread's heap shrinks. Newer versions guard a
// thread's stack with one kind of advice.
#define THREAD_CALLS \
    ALLOW(clone), ALLOW(clone3), ALLOW(rseq), ALLOW(set_robust_list), ALLOW(rt_sigaction), \
    ALLOW(rt_sigprocmask), ALLOW(exit), REFUSE(openat, EACCES), \
    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_madvise, 0, 4), \
    LOAD(args[2]), ON(MADV_GUARD_INSTALL, SECCOMP_RET_ALLOW), LOAD(nr)

#define FILTER(rules) prepare_filter(&(struct sock_fprog){COUNT(rules), rules})

static void report_trap(int signal, siginfo_t *info, void *context) {
    fail("made system call %d", info->si_syscall);
}

static inline void report_traps(void) {
    struct sigaction action = {.sa_sigaction = report_trap, .sa_flags = SA_SIGINFO};
    MUST(sigaction(SIGSYS, &action, NULL) == 0);
}

static inline struct sock_fprog *prepare_filter(struct sock_fprog *filter) {
    report_traps();
    MUST(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    return filter;
}

// Installs a filter in every thread, the way libseccomp does.
static inline void install(struct sock_fprog *filter) {
    MUST(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC, filter) == 0);
}

// Makes a heap grow, turn dense and shrink again.
static inline void *grow_and_shrink(void *result) {
    free_chain(new_chain(500, 48 * MIB));
    free(new_block(8 * MIB, 1));
    return churn(result);
}
