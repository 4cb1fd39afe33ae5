// One thread has gaps to lend, and keeps filling and freeing a scratch block. After each turn another
// keeps a barely used buffer of that size, which must not go on holding the scratch block's pages.
#include "footprint.h"

enum { SIZE = 100000, TURNS = 4000 };
static pthread_barrier_t turn;

static void *take_turns(void *is_lender) {
    if (is_lender) release(fill(32 * MIB, SIZE), 16);
    for (int i = 0; i < TURNS; i++) {
        if (is_lender) free(filled(SIZE));
        pthread_barrier_wait(&turn);
        if (!is_lender) use(SIZE, 1);
        pthread_barrier_wait(&turn);
    }
    return NULL;
}

int main(void) {
    pthread_barrier_init(&turn, NULL, 2);
    run_threads(2, take_turns);
    return keeps_promise();
}
