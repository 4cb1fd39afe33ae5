// Uses the given milliseconds of CPU time.

#include <stdlib.h>
#include <time.h>

int bulk(void);

int main(int argc, char **argv) {
    while (argc > 1 && clock() < atol(argv[1]) * (CLOCKS_PER_SEC / 1000)) {}
    return bulk();
}
