// busy MEBIBYTES MILLISECONDS: touches that much, page by page, and then computes until it has used
// that much processor time.
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>

int main(int count, char **arguments) {
    if (count != 3) return 2;
    size_t bytes = (size_t)atoi(arguments[1]) << 20;
    void *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise(memory, bytes, MADV_NOHUGEPAGE);
    memset(memory, 1, bytes);
    while (clock() < atoi(arguments[2]) * (CLOCKS_PER_SEC / 1000)) {}
    return 0;
}
