// A runtime reserves terabyte after terabyte, so that the kernel places later mappings ever lower.
// Large blocks work wherever they land.
#include "case.h"

static void reserve_nearly_all(void) {
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
    for (int i = 0; i < 480 && mmap(NULL, 256 * KIB * MIB, PROT_NONE, flags, -1, 0) != MAP_FAILED; i++) {
        // Gaps left higher up are filled first, so keep asking until a block lands beyond them.
        void *reservation = mmap(NULL, 64 * MIB, PROT_NONE, flags, -1, 0);
        char *block = malloc(64 * MIB);
        MUST(reservation != MAP_FAILED && block && malloc_usable_size(block) >= 64 * MIB);
        free(realloc(block, 65 * MIB));
    }
    free_chain(new_chain(20000, 64 * MIB));
}

// Takes every gap of a terabyte or more, gives one back, and allocates in it.
static void leave_one_gap_at_a_time(void) {
    static void *taken[512];
    size_t count = 0, size = MIB * MIB;
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
    while (count < COUNT(taken) && (taken[count] = mmap(NULL, size, PROT_NONE, flags, -1, 0)) != MAP_FAILED)
        count++;
    for (size_t gap = size / 2; gap >= 64 * MIB; gap /= 2)
        while (mmap(NULL, gap, PROT_NONE, flags, -1, 0) != MAP_FAILED) {}
    while (count--) {
        munmap(taken[count], size);
        free(filled(malloc(64 * MIB), 100, 1));
        MUST(mmap(taken[count], size, PROT_NONE, flags | MAP_FIXED, -1, 0) != MAP_FAILED);
    }
}

// A mapping in the heap's way could be a block of glibc's, so the heap must not grow around it.
static void stand_in_the_way(void) {
    if (!window_end) return;
    char *place = (char *)((uintptr_t)new_block(200, 1) & -(1024 * MIB)) + 1000 * MIB;
    MUST(mmap(place, MIB, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) == place);
    for (int i = 0; i < 128; i++) {
        char *block = malloc(8 * MIB);
        MUST(block && (block < place || (uintptr_t)block >= window_end));
    }
}

int main(void) {
    in_child(reserve_nearly_all);
    warm_up();
    in_child(reserve_nearly_all);
    in_child(leave_one_gap_at_a_time);
    in_child(stand_in_the_way);
    return ok();
}
