// Buffers are replaced at random, and one in ten is filled. In the end all their pages are resident,
// as on glibc, and must stay so: the heap is steady, so glibc has no top to trim.
#include "footprint.h"

int main(void) {
    enum { SLOTS = 800, SIZE = 200000 };
    // glibc then keeps the buffers in its heap.
    free(use(4 * SIZE, 1));
    void **slots = new_table(SLOTS);
    for (int i = 0; i < 100 * SLOTS; i++) {
        size_t slot = next_random() % SLOTS, size = SIZE + next_random() % SIZE;
        free(slots[slot]);
        slots[slot] = use(size, next_random() % 10 ? 1 : size);
    }
    expect_promise_now_and_at_peak("whole case");
    // glibc takes 65,000.
    return faults_at_most(faults(), 170000);
}
