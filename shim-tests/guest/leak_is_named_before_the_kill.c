// Leaks until the kernel kills its whole control group, the runner included.
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

void *volatile kept;

__attribute__((noinline)) void hoard(void) { kept = memset(malloc(100000), 1, 100000); }

int main(void) {
    for (;; usleep(5000)) hoard();
}
