// Each request builds and frees 60 MiB, and one block in a thousand outlives it. glibc takes 18,000 faults.
#include "footprint.h"

int main(void) {
    enum { COUNT = 290000, KEPT = 4096 };
    static void *blocks[COUNT], *kept[KEPT];
    for (int request = 0, k = 0; request < 30; request++) {
        for (int i = 0; i < COUNT; i++) {
            blocks[i] = filled(16 + next_random() % 400);
            if (next_random() % 1000) continue;
            free(kept[k % KEPT]);
            kept[k++ % KEPT] = blocks[i];
            blocks[i] = NULL;
        }
        for (int i = 0; i < COUNT; i++) free(blocks[i]);
    }
    return faults_at_most(faults(), 40000);
}
