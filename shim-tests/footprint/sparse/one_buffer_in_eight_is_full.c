// A few busy connections fill their buffers, and the idle ones between them stay sparse.
#include "footprint.h"

static void job(size_t size) {
    for (size_t i = 0; i < 400 * MIB / size; i++) use(size, i % 8 ? 100 : size);
}

int main(void) { return FOR_SIZES(job, 48 * KIB, 200 * KIB, MIB, 6 * MIB); }
