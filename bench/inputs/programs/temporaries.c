// Allocates, fills and frees 60 blocks of 40 to 64 MiB, one at a time, as array arithmetic does.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int main(void) {
    unsigned long sum = 0;
    for (int turn = 1; turn <= 60; turn++) {
        size_t size = (40 << 20) + random() % (24 << 20);
        unsigned char *block = memset(malloc(size), turn, size);
        sum += block[random() % size];
        free(block);
    }
    printf("%lu\n", sum);
}
