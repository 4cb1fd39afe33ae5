// What follows from the shortcuts for tight loops. The argument names a scenario.
#include "case.h"
#include <stdatomic.h>
#include <stdbool.h>
#include <time.h>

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

enum { SPACING = 32 };
static void *blocks[100000];

static void *free_most(void *result) {
    for (size_t i = 0; i < COUNT(blocks); i++)
        if (i % SPACING) free(blocks[i]);
    return result;
}

static void fill(void) {
    new_block(100, 1);
    for (size_t i = 0; i < COUNT(blocks); i++) blocks[i] = new_block(1024, 1);
}

// Its list never runs out. It makes too few calls for mimalloc to collect anything by itself.
static void loop_until_memory_is_back(void) {
    for (int turn = 0; resident_mib() > 50; turn++, usleep(10000)) {
        CHECK(turn < 2000, "%ld MiB still resident", resident_mib());
        for (int i = 0; i < 1000; i++) free(new_block(100, 1));
    }
    expect_started();
}

// The process has no thread that could return the memory.
static void loop_after_frees(void) {
    fill();
    free_most(NULL);
    loop_until_memory_is_back();
}

static void loop_after_frees_by_another(void) {
    fill();
    // This makes the pages this thread's own again.
    for (size_t i = 0; i < COUNT(blocks); i += SPACING) free(blocks[i]);
    in_thread(free_most, NULL);
    loop_until_memory_is_back();
}

static void growth_by_bytes(void) {
    char *block = new_block(5000, 1);
    int resizes = 0;
    for (size_t size = 5001; size <= 5000 + 100 * KIB; size++) {
        resizes += size > malloc_usable_size(block);
        MUST(block = realloc(block, size));
    }
    CHECK(is_mimallocs(block) && resizes <= 200, "%d resizes", resizes);
}

enum { THREADS = 4, ARENA_SHIFT = 30 };
static uintptr_t first_arena;
static atomic_bool has_parted;

static void *take_long_blocks(void *result) {
    for (time_t deadline = time(NULL) + 60; !has_parted && time(NULL) < deadline;) {
        void *block = malloc(MIB);
        MUST(is_mimallocs(block));
        if ((uintptr_t)block >> ARENA_SHIFT != first_arena) has_parted = true;
        free(block);
    }
    return result;
}

static void long_blocks_in_threads(void) {
    first_arena = (uintptr_t)malloc(MIB) >> ARENA_SHIFT;
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++) threads[i] = start_thread(take_long_blocks, NULL);
    for (int i = 0; i < THREADS; i++) join(threads[i]);
    CHECK(has_parted, "all long blocks came from one arena");
}

int main(int count, char **arguments) {
    MUST(count == 2);
    SCENARIO(freed_block_is_next);
    SCENARIO(calloc_after_a_block_of_a_new_page);
    SCENARIO(growth_by_bytes);
    SCENARIO(long_blocks_in_threads);
    SCENARIO(loop_after_frees);
    SCENARIO(loop_after_frees_by_another);
    fail("no such scenario");
}
