// Where the kernel gives huge pages unasked, barely used threads cost no more than on glibc.
#include "footprint.h"

static void job(void) {
    for (size_t size = 16; size <= 4 * KIB; size *= 4) use(size, size);
}

int main(void) {
    use_small_blocks(2 * MIB);
    park_threads(100, job);
    expect_no_more_than_glibc();
    return finish();
}
