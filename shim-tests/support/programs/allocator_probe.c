// Linked into every case. Says on standard error which library serves malloc, without allocating.
#include <dlfcn.h>
#include <errno.h>
#include <string.h>
#include <sys/uio.h>

__attribute__((constructor)) static void report_allocator(void) {
    int saved = errno;
    Dl_info found;
    if (dladdr(dlsym(RTLD_NEXT, "malloc"), &found)) {
        struct iovec line[] = {
            {"malloc is in ", 13}, {(char *)found.dli_fname, strlen(found.dli_fname)}, {"\n", 1}};
        (void)!writev(2, line, 3);
    }
    errno = saved;
}
