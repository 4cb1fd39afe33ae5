// Where the kernel refuses madvise and munmap, free leaves errno alone and calloc still gives zeros.
#include "filter.h"

int main(int argc, char **argv) {
    struct sock_filter rules[] = {
        LOAD(nr), REFUSE(madvise, EPERM), REFUSE(munmap, ENOMEM), ANSWER(SECCOMP_RET_ALLOW)};
    if (!restarted()) install(FILTER(rules)), restart(argv);
    warm_up();
    for (size_t size = 4 * KIB; size <= 32 * MIB; size *= 2) {
        for (int round = 0; round < 2; round++) {
            void *block = calloc(1, size);
            CHECK(block && holds_only(block, size, 0), "calloc of %zu bytes is dirty", size);
            memset(block, 0xff, size);
            // glibc has kept errno for its own blocks only since version 2.33.
            int is_promised = __GLIBC_PREREQ(2, 33) || is_mimallocs(block);
            errno = EDOM;
            free(block);
            CHECK(errno == EDOM || !is_promised, "freeing %zu bytes set errno to %d", size, errno);
            malloc_trim(0);
        }
    }
    return ok();
}
