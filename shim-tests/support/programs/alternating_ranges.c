// Frees every other one of many barely used blocks, and prints how many mappings that leaves.
#include "footprint.h"

int main(void) {
    enum { BLOCKS = 24000 };
    void **blocks = new_table(BLOCKS);
    for (int i = 0; i < BLOCKS; i++) blocks[i] = use(4 * MIB + 64 * KIB, 1);
    for (int i = 0; i < BLOCKS; i += 2) free(blocks[i]);
    long mappings = 0;
    FILE *maps = fopen("/proc/self/maps", "r");
    for (int byte; (byte = getc(maps)) != EOF;) mappings += byte == '\n';
    printf("%ld\n", mappings);
    expect_mimalloc();
    return failures;
}
