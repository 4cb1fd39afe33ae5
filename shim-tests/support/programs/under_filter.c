// under_filter NUMBER[,NUMBER]... PROGRAM...: runs a program under a filter that kills for those system
// calls. For `clone` it kills only if that would start a thread.
#include "filter.h"

int main(int count, char **arguments) {
    struct sock_filter rules[200] = {LOAD(nr)}, *next = rules + 1;
    for (char *word = strtok(arguments[1], ","); word; word = strtok(NULL, ",")) {
        struct sock_filter plain[] = {ON(atoi(word), SECCOMP_RET_KILL_PROCESS)};
        struct sock_filter thread[] = {
            BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_clone, 0, 4), LOAD(args[0]),
            BPF_JUMP(BPF_JMP | BPF_JSET, CLONE_THREAD, 0, 1), ANSWER(SECCOMP_RET_KILL_PROCESS), LOAD(nr)};
        next = atoi(word) == SYS_clone ? mempcpy(next, thread, sizeof thread) : mempcpy(next, plain, sizeof plain);
    }
    *next++ = (struct sock_filter)ANSWER(SECCOMP_RET_ALLOW);
    install(prepare_filter(&(struct sock_fprog){next - rules, rules}));
    execvp(arguments[2], arguments + 2);
    fail("cannot run %s", arguments[2]);
}
