// A program wraps functions that glibc's malloc never calls through their public names, and
// allocates in the wrappers, as tools that fake the time or the file system do.
#include <sys/syscall.h>
#include <time.h>

#include "case.h"

static void keep_record(const char *function) {
    static __thread volatile int depth;
    CHECK(depth++ < 20, "malloc and the program's %s call each other without end", function);
    free(new_block(70000, 1));
    depth--;
}

int clock_gettime(clockid_t clock, struct timespec *time) {
    keep_record(__func__);
    return syscall(SYS_clock_gettime, clock, time);
}

int madvise(void *start, size_t length, int advice) {
    keep_record(__func__);
    return syscall(SYS_madvise, start, length, advice);
}

int munmap(void *start, size_t length) {
    keep_record(__func__);
    return syscall(SYS_munmap, start, length);
}

int mprotect(void *start, size_t length, int protection) {
    keep_record(__func__);
    return syscall(SYS_mprotect, start, length, protection);
}

ssize_t read(int file, void *buffer, size_t length) {
    keep_record(__func__);
    return syscall(SYS_read, file, buffer, length);
}

int access(const char *path, int mode) {
    keep_record(__func__);
    return syscall(SYS_faccessat, AT_FDCWD, path, mode);
}

int main(void) {
    alarm(TIME_LIMIT);
    warm_up();
    free_chain(new_chain(500, 48 * MIB));
    free(new_block(8 * MIB, 1));
    in_thread(churn, NULL);
    return ok();
}
