// The memory returned from between survivors stays returned, without malloc_trim.
#include "footprint.h"

int main(void) {
    makes_light_calls = 1;
    for (size_t size = 700; size <= 48 * KIB; size *= 8) release(fill(96 * MIB, size), MIB / size);
    expect("survivors", resident_after_khugepaged, 130);
    return finish();
}
