// Alternates small and large blocks in a heap that has stopped growing, and dies if the shim still
// asks the kernel about its pages. Prints the address of a block.
#include <dlfcn.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#define KILL_ON(call) \
    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_##call, 0, 1), \
    BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS)

static void alternate(void) {
    for (int round = 0; round < 100; round++) {
        void *large = memset(malloc(3 << 20), 1, 1);
        free(memset(malloc(2000), 1, 2000));
        free(large);
    }
}

int main(void) {
    void *kept = malloc(2000);
    printf("%ju\n", (uintmax_t)(uintptr_t)kept);
    alternate();
    struct sock_filter rules[] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0), KILL_ON(mincore),
                                  KILL_ON(openat), BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
    struct sock_fprog filter = {sizeof rules / sizeof *rules, rules};
    // Past the shim, which would notice the filter and stop asking for that reason.
    int (*own_prctl)(int, ...) = dlsym(dlopen("libc.so.6", RTLD_NOW), "prctl");
    if (own_prctl(PR_SET_NO_NEW_PRIVS, 1L, 0L, 0L, 0L)) return 1;
    if (own_prctl(PR_SET_SECCOMP, (long)SECCOMP_MODE_FILTER, &filter)) return 1;
    alternate();
}
