// A cache that drops 19 entries in 20 is small each time, and no larger than on glibc when full again.
#include "footprint.h"

int main(void) {
    makes_light_calls = 1;
    release(shuffled(fill(240 * MIB, 1200)), 20);
    expect("first drop", resident_after_khugepaged, 130);
    struct blocks again = fill(228 * MIB, 1200);
    expect_promise("refilled");
    release(shuffled(again), 0);
    expect("second drop", resident_after_khugepaged, 130);
    return finish();
}
