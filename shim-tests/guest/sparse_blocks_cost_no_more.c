// Where the kernel gives huge pages unasked, barely used blocks cost no more than on glibc.
#include "footprint.h"

static void job(size_t size) {
    for (size_t total = 0; total < 256 * MIB; total += size) {
        char *block = use(size, 100);
        for (size_t at = 0; at < size; at += HUGE_PAGE) block[at] = 1;
    }
    expect_no_more_than_glibc();
}

int main(void) { return FOR_SIZES(job, 64 * KIB, MIB, 8 * MIB, 256 * MIB); }
