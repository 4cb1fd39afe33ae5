// malloc never touches a live block, so it cannot wait for a userfaultfd handler that is not serving
// yet. A block's registration ends when it is freed. Under a filter the shim cannot ask what is resident.
#include <linux/userfaultfd.h>
#include <sys/ioctl.h>

#include "filter.h"

int main(int count, char **arguments) {
    enum { USER_MODE_ONLY = 1 };
    warm_up();
    int faults = syscall(SYS_userfaultfd, O_CLOEXEC);
    if (faults < 0) faults = syscall(SYS_userfaultfd, O_CLOEXEC | USER_MODE_ONLY);
    if (faults < 0) return ok();
    MUST(ioctl(faults, UFFDIO_API, &(struct uffdio_api){.api = UFFD_API}) == 0);
    alarm(TIME_LIMIT);
    for (size_t size = 5 * MIB; size < 100 * MIB; size *= 2) {
        void *lazy = aligned_alloc(getpagesize(), size);
        struct uffdio_register range = {.range = {(uintptr_t)lazy, size}, .mode = UFFDIO_REGISTER_MODE_MISSING};
        MUST(ioctl(faults, UFFDIO_REGISTER, &range) == 0);
        // A block that is too large for glibc's heap is untouched, and lies in one mapping.
        struct uffdio_zeropage supply = {.range = {(uintptr_t)lazy + 4 * MIB, size - 8 * MIB}};
        MUST(size < 64 * MIB || ioctl(faults, UFFDIO_ZEROPAGE, &supply) == 0);
        void *other = new_block(size, 1);
        free(lazy);
        free(new_block(size, 1)), free(other);
    }
    if (restarted()) return ok();
    struct sock_filter rules[] = {ANSWER(SECCOMP_RET_ALLOW)};
    install(FILTER(rules));
    unsetenv("MISHIM_SECCOMP"), restart(arguments);
}
