// Holds a megabyte, and is killed.
#include <signal.h>
#include <stdlib.h>

void *volatile cache;

__attribute__((noinline)) void fill_cache(void) { cache = malloc(1 << 20); }

int main(void) {
    fill_cache();
    raise(SIGKILL);
}
