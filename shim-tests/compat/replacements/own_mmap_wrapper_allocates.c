// A program may define mmap and allocate inside it to keep records: malloc never calls
// back into that wrapper.
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "time_limit.h"

static volatile int depth;

void *mmap(void *at, size_t length, int prot, int flags, int fd, off_t offset) {
    static const char text[] = "malloc called the program's mmap, which allocates\n";
    if (depth++ == 0) {
        alarm(TIME_LIMIT);
        free(malloc(64));
        alarm(0);
    } else {
        (void)!write(1, text, sizeof text - 1);
        _exit(1);
    }
    depth--;
    return (void *)syscall(SYS_mmap, at, length, prot, flags, fd, offset);
}

int main(void) {
    munmap(mmap(NULL, 4096, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 4096);
    for (size_t size = 64; size <= 1 << 30; size *= 4) free(malloc(size));
    puts("ok");
}
