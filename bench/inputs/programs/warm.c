// Touches and releases memory, so that the next program gets pages that a virtual machine's host
// has already backed. Usage: warm MEBIBYTES
#include <stdlib.h>
#include <sys/mman.h>

int main(int argc, char **argv) {
    size_t length = (size_t)atol(argv[1]) << 20;
    volatile char *memory = mmap(NULL, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED) return 1;
    madvise((void *)memory, length, MADV_HUGEPAGE);
    for (size_t at = 0; at < length; at += 4096) memory[at] = 1;
}
