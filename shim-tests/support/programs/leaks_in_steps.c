// A service with a steady cache, busy temporaries and a leak. Prints its PID, and again after each
// line of its input, for which it leaks 4 MB.
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define APART __attribute__((noinline))

void *volatile sink, *volatile cache[100000];

APART void fill_cache(void) {
    for (int i = 0; i < 100000; i++) cache[i] = malloc(1000);
}

APART void render(void) {
    for (int i = 0; i < 20000; i++) free(sink = malloc(1000));
}

APART void remember(void) {
    for (int i = 0; i < 4000; i++) sink = malloc(1000);
}

int main(void) {
    fill_cache();
    while (printf("%d\n", getpid()), fflush(stdout), getchar() == '\n') {
        render();
        remember();
    }
    for (int i = 0; i < 100000; i++) free(cache[i]);
}
