// Where the kernel gives huge pages unasked, barely used threads cost no more than on glibc.
#include "footprint.h"

static void job(void) {
    for (size_t size = 16; size <= 4 * KIB; size *= 4) use(size, size);
}

// On any allocator, a stack whose top lies at the edge of a huge page gets all of that page. Each lies
// a guard page lower than the last, so from the middle of one, random addresses play no part.
static void start_stacks_in_mid_page(void) {
    int flags = MAP_PRIVATE | MAP_ANONYMOUS;
    void *next = mmap(NULL, 8 * MIB, PROT_NONE, flags, -1, 0);
    munmap(next, 8 * MIB);
    mmap(NULL, 8 * MIB + ((uintptr_t)next + MIB) % HUGE_PAGE, PROT_NONE, flags, -1, 0);
}

int main(void) {
    use_small_blocks(2 * MIB);
    start_stacks_in_mid_page();
    park_threads(100, job);
    expect_no_more_than_glibc();
    return finish();
}
