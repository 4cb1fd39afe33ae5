// The main thread frees what 100 sleeping threads made, a little in each of many size classes.
#include "footprint.h"

enum { THREADS = 100, SIZES = 12 };
static struct blocks made[THREADS * SIZES];
static size_t count;

static void produce(void) {
    for (int i = 0; i < SIZES; i++) made[count++] = fill(192 * KIB, 150 * (i + 1) * (i + 1));
}

int main(void) {
    park_threads(THREADS, produce);
    while (count) release(made[--count], 0);
    return keeps_promise();
}
