// mallinfo2 counts the blocks of threads that wait or have ended, and sees them freed by another.
#include "idle_threads.h"

static size_t in_use(void) {
    struct mallinfo2 info = mallinfo2();
    CHECK(info.arena == info.uordblks + info.fordblks, "%zu used and %zu free do not make %zu",
          info.uordblks, info.fordblks, info.arena);
    return info.uordblks + info.hblkhd;
}

int main(void) {
    warm_up();
    size_t before = in_use();
    start_holders();
    expect_about(HELD_MIB, before, in_use(), "held by waiting threads");
    end_holders();
    expect_about(HELD_MIB, before, in_use(), "left by ended threads");
    free_their_blocks();
    expect_about(0, before, in_use(), "freed after their threads ended");
    start_holders();
    free_their_blocks();
    expect_about(0, before, in_use(), "freed while their threads wait");
    return ok();
}
