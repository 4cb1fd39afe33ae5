// A thread that frees most of a cache and then makes only light calls gives up its pages too.
#include "footprint.h"

static void nothing(void) {}

int main(void) {
    makes_light_calls = 1;
    park_threads(1, nothing);
    release(shuffled(fill(240 * MIB, 1200)), 20);
    return resident_at_most(130);
}
