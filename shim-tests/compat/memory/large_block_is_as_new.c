// glibc unmaps a block of 32 MiB or more when it is freed, which undoes whatever the program did to
// its pages. So the next such block is ordinary memory, even in a loop that invites reusing it.
#include <malloc.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum { SIZE = 34 << 20, PAGE = 64 << 10, INSTALL_GUARD = 102 };

static char *full_block(size_t size, int byte) { return memset(malloc(size), byte, size); }

static int holds_only(const char *block, size_t size, int byte) {
    return *block == byte && !memcmp(block, block + 1, size - 1);
}

static int fail(const char *what, int change) { return printf("%s after change %d\n", what, change), 1; }

int main(void) {
    for (int turn = 0; turn < 3; turn++) free(full_block(SIZE, 1));
    for (int change = 0; change < 7; change++) {
        char *block = full_block(SIZE, 2);
        char *pages = (char *)(((uintptr_t)block + PAGE - 1) & -PAGE);
        size_t all = (block + SIZE - pages) & -PAGE;
        int shared = MAP_SHARED | MAP_ANONYMOUS | MAP_FIXED;
        if (change == 0) mprotect(pages + all - PAGE, PAGE, PROT_NONE);
        if (change == 1) mprotect(pages, all, PROT_READ);
        if (change == 2) madvise(pages, all, MADV_DONTFORK);
        if (change == 3) madvise(pages, all, MADV_WIPEONFORK);
        if (change == 4) memset(mmap(pages, all, PROT_READ | PROT_WRITE, shared, -1, 0), 2, all);
        if (change == 5) madvise(pages + PAGE, PAGE, INSTALL_GUARD);
        free(block);

        block = full_block(SIZE, 3);
        int status;
        if (fork() == 0) _exit(!holds_only(block, SIZE, 3) || (block[2 * PAGE] = 4) != 4);
        if (wait(&status) < 0 || status != 0) return fail("a child lost the block", change);
        if (!holds_only(block, SIZE, 3)) return fail("a child shared the block", change);
        free(block);
    }

    char *zeros = calloc(1, SIZE);
    if (!holds_only(zeros, SIZE, 0)) return puts("calloc gave old data"), 1;
    free(memset(zeros, 5, SIZE));
    free(full_block(SIZE, 5));
    char *grown = realloc(full_block(SIZE, 6), 2 * SIZE);
    if (!holds_only(grown, SIZE, 6)) return puts("realloc lost data"), 1;
    free(memset(grown, 7, 2 * SIZE));
    free(full_block(SIZE, 8));
    if (mallinfo().hblkhd >= SIZE) return puts("mallinfo counts a freed block"), 1;
    puts("ok");
}
