// A program with one thread that drops root without libc keeps no usable root thread.
#include <dirent.h>
#include <sys/syscall.h>

#include "case.h"

static long drop_without_libc(long user) {
#ifdef __x86_64__
    long result = SYS_setresuid;
    __asm__ volatile("syscall" : "+a"(result) : "D"(user), "S"(user), "d"(user) : "rcx", "r11", "memory");
    return result;
#else
    register long x0 __asm__("x0") = user, x1 __asm__("x1") = user, x2 __asm__("x2") = user;
    register long x8 __asm__("x8") = SYS_setresuid;
    __asm__ volatile("svc 0" : "+r"(x0) : "r"(x1), "r"(x2), "r"(x8) : "memory");
    return x0;
#endif
}

int main(void) {
    warm_up();
    filled(malloc(40 * MIB), 1, 1);
    new_chain(500, 64 * MIB);
    if (geteuid() != 0) return ok();
    MUST(drop_without_libc(65534) == 0);
    DIR *tasks = opendir("/proc/self/task");
    for (struct dirent *task; (task = readdir(tasks));) {
        char path[300], text[4096] = {0};
        snprintf(path, sizeof path, "/proc/self/task/%s/status", task->d_name);
        if (task->d_name[0] == '.' || read(open(path, O_RDONLY), text, sizeof text - 1) <= 0) continue;
        CHECK(!strstr(text, "Uid:\t0") || strstr(text, "Seccomp:\t2"), "thread %s is root", task->d_name);
    }
    return ok();
}
