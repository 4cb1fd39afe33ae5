// Usage: bursts SIZE. Ten times over, fills 200 MiB with blocks of about SIZE bytes and frees them.
#include <stdlib.h>
#include <string.h>

enum { BURSTS = 10, BYTES = 200 << 20 };

int main(int count, char **arguments) {
    size_t usual = count == 2 ? atol(arguments[1]) : 0;
    if (usual < 2 * sizeof(void *)) return 2;
    for (int burst = 0; burst < BURSTS; burst++) {
        void *first, **link = &first;
        for (size_t total = 0, size; total < BYTES; total += size) {
            size = usual / 2 + random() % usual;
            link = *link = memset(malloc(size), 1, size);
        }
        *link = NULL;
        for (void *next; first; first = next) next = *(void **)first, free(first);
    }
}
