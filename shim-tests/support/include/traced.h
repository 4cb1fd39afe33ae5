// Reading the system calls of a thread that is traced with PTRACE_O_TRACESYSGOOD.
#pragma once
#include <stdint.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/types.h>
#include <sys/wait.h>

#define GET_SYSCALL_INFO 0x420e
#define AT_ENTRY 1

struct call { uint8_t stage; uint32_t architecture; uint64_t instruction, stack, number, arguments[6]; };

// Its number is that of no call, unless the thread has stopped on its way into one.
static inline struct call entered_call(pid_t thread) {
    struct call call;
    if (ptrace(GET_SYSCALL_INFO, thread, sizeof call, &call) <= 0 || call.stage != AT_ENTRY) call.number = -1;
    return call;
}

// Follows a traced child from its first stop to its end, which `status` then tells. Counts the calls that match.
static inline int count_calls(pid_t child, int (*matches)(struct call), int *status) {
    int count = 0;
    waitpid(child, status, 0);
    ptrace(PTRACE_SETOPTIONS, child, 0, PTRACE_O_TRACESYSGOOD);
    while (!ptrace(PTRACE_SYSCALL, child, 0, 0) && waitpid(child, status, 0) && WIFSTOPPED(*status))
        count += matches(entered_call(child));
    return count;
}
