// A service starts under a filter like systemd's SystemCallFilter=~@resources, which kills, with
// MemoryDenyWriteExecute, which refuses.
#include "filter.h"

int main(int argc, char **argv) {
    struct sock_filter rules[] = {
        LOAD(nr), FORBID(mbind), FORBID(set_mempolicy), FORBID(migrate_pages), FORBID(move_pages),
        FORBID(sched_setaffinity), FORBID(sched_setscheduler), FORBID(sched_setattr),
        FORBID(sched_setparam), FORBID(setpriority), FORBID(setrlimit),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_mprotect, 0, 3), LOAD(args[2]),
        BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, PROT_EXEC, 0, 1), ANSWER(SECCOMP_RET_ERRNO | EPERM),
        ANSWER(SECCOMP_RET_ALLOW)};
    if (!restarted()) install(FILTER(rules)), restart(argv);
    report_traps();
    warm_up();
    in_thread(grow_and_shrink, grow_and_shrink(NULL));
    return ok();
}
