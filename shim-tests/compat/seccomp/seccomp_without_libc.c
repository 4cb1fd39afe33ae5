// A program installs a strict filter with the system-call instruction itself, and keeps allocating.
#include "filter.h"

static long install_directly(struct sock_fprog *filter) {
#ifdef __x86_64__
    long result = SYS_seccomp;
    __asm__ volatile("syscall" : "+a"(result) : "D"((long)SECCOMP_SET_MODE_FILTER), "S"(0L), "d"(filter)
                     : "rcx", "r11", "memory");
#else
    register long result __asm__("x0") = SECCOMP_SET_MODE_FILTER, flags __asm__("x1") = 0;
    register long program __asm__("x2") = (long)filter, number __asm__("x8") = SYS_seccomp;
    __asm__ volatile("svc 0" : "+r"(result) : "r"(flags), "r"(program), "r"(number) : "memory");
#endif
    return result;
}

int main(void) {
    struct sock_filter rules[] = {LOAD(nr), ONLY_MEMORY_CALLS};
    MUST(install_directly(FILTER(rules)) == 0);
    grow_and_shrink(NULL);
    return ok();
}
