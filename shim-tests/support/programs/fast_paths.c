// What follows from the order in which small blocks are reused. The argument names a scenario.
#include <time.h>

#include "case.h"

enum { MOST_SMALL = 4096 };

// Some of these frees leave a page empty, or go to one that was full.
static void freed_block_is_next(void) {
    for (size_t size = 16; size <= MOST_SMALL; size += size / 4)
        for (int turn = 0; turn < 1500; turn++) {
            void *block = new_block(size, 1);
            uintptr_t address = (uintptr_t)block;
            MUST(is_mimallocs(block));
            free(block);
            CHECK((uintptr_t)new_block(size, 1) == address, "block %d of %zu bytes was not reused", turn, size);
        }
}

// Such a block lies on one list with blocks that were never written to.
static void calloc_after_a_block_of_a_new_page(void) {
    for (size_t size = 16; size <= MOST_SMALL; size += size / 4)
        for (int turn = 0; turn < 1500; turn++) {
            free(new_block(size, 0xff));
            if (turn % 2) free(new_block(size, 0xff));
            CHECK(holds_only(calloc(size, 1), size, 0), "block %d of %zu bytes is dirty", turn, size);
        }
    expect_started();
}

// Its list never runs out, and the process has no thread that could return the memory.
static void busy_loop_returns_memory(void) {
    static void *blocks[100000];
    new_block(100, 1);
    for (size_t i = 0; i < COUNT(blocks); i++) blocks[i] = new_block(1024, 1);
    for (size_t i = 0; i < COUNT(blocks); i++)
        if (i % 32) free(blocks[i]);
    for (time_t end = time(NULL) + 20; resident_mib() > 50;) {
        CHECK(time(NULL) < end, "%ld MiB still resident", resident_mib());
        for (int i = 0; i < 100000; i++) free(new_block(100, 1));
    }
    expect_started();
}

int main(int count, char **arguments) {
    MUST(count == 2);
    SCENARIO(freed_block_is_next);
    SCENARIO(calloc_after_a_block_of_a_new_page);
    SCENARIO(busy_loop_returns_memory);
    fail("no such scenario");
}
