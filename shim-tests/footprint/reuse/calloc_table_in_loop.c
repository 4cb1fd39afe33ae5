// A lightly used, short-lived table from calloc costs a memset, not page faults.
#include "footprint.h"

int main(void) {
    for (int turn = 0; turn < 30000; turn++) {
        char *table = calloc(256, KIB);
        for (int i = 0; i < 100; i++) table[next_random() % (256 * KIB)]++;
        free(table);
    }
    return faults_at_most(faults(), 10000);
}
