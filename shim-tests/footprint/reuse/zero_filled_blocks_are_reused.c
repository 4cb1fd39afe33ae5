// Blocks that the program fills with zeros, as std::vector<char>(n) does, are in use like any others.
#include "footprint.h"

int main(void) {
    static void *cache[800];
    for (int turn = 0; turn < 40000; turn++) {
        size_t i = next_random() % 800, size = mixed_size(19);
        free(cache[i]);
        cache[i] = memset(malloc(size), 0, size);
    }
    return faults_at_most(faults(), 75000);
}
