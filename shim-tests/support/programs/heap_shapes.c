// Builds a heap of a given shape and prints, as JSON, how it is backed.
// Usage: heap_shapes SHAPE BLOCK_BYTES TOTAL_MIB, where SHAPE is dense, sparse, scattered, grown,
// temporary, recycled, forked or disabled.
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

static void describe(void *last_block) {
    long resident = 0, advised = 0, hugetlb = 0, this_resident = 0, kib;
    char line[512];
    FILE *maps = fopen("/proc/self/smaps", "r");
    while (fgets(line, sizeof line, maps)) {
        if (sscanf(line, "Anonymous: %ld", &this_resident) == 1) resident += this_resident;
        if (sscanf(line, "Private_Hugetlb: %ld", &kib) == 1) hugetlb += kib;
        if (!strncmp(line, "VmFlags:", 8) && strstr(line, " hg")) advised += this_resident;
    }
    printf("{\"resident\": %ld, \"advised\": %ld, \"hugetlb\": %ld, \"address\": %ju, \"disabled\": %d}\n",
           resident >> 10, advised >> 10, hugetlb >> 10, (uintmax_t)(uintptr_t)last_block,
           prctl(PR_GET_THP_DISABLE, 0, 0, 0, 0));
}

int main(int argc, char **argv) {
    const char *shape = argv[1];
    size_t size = atol(argv[2]), count = ((size_t)atol(argv[3]) << 20) / size;
    char **blocks = calloc(count, sizeof *blocks), *block = NULL;
    if (!strcmp(shape, "disabled")) prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);
    for (size_t i = 0; i < count; i++) {
        if (!strcmp(shape, "grown")) {
            block = realloc(block, (i + 1) * size);
            memset(block + i * size, 1, size);
        } else if (!strcmp(shape, "scattered")) {
            block = calloc(1, size);
            for (size_t at = 0; at < size; at += 1 << 20) block[at] = 1;
        } else if (!strcmp(shape, "temporary")) {
            free(block);
            block = malloc(size);
            // Only a block that is reused still has what the last one held.
            if (i == count - 1 && block[size / 2 + 1] != 1) return puts("not reused"), 1;
            memset(block, 1, size);
        } else {
            blocks[i] = block = memset(malloc(size), 1, strcmp(shape, "sparse") ? size : 1);
        }
    }
    if (!strcmp(shape, "recycled")) {
        for (size_t i = 0; i < count; i++) free(blocks[i]);
        for (size_t i = 0; i < count; i++) {
            block = calloc(1, size);
            if (block[0] || memcmp(block, block + 1, size - 1)) return puts("calloc gave old data"), 1;
        }
    }
    describe(block);
    if (!strcmp(shape, "forked")) {
        int status;
        fflush(stdout);
        if (fork() == 0) {
            for (size_t i = 0; i < count; i++) memset(blocks[i], 2, size);
            _exit(0);
        }
        return wait(&status) < 0 || status != 0;
    }
}
