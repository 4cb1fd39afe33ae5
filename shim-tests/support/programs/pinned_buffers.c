// pinned_buffers LIBRARY: loads UCX's libucm once the heap is in use, and has it report the pages that go,
// as an MPI library's registration cache does. Fails if a page goes unreported.
#include "case.h"

enum { COUNT = 64, VM_UNMAPPED = 1 << 17 };
static char *volatile pinned;

// In a library that the direct-calls boost patches.
void release_block(void *block);

static void gone(int type, struct { char *start; size_t length; } *event) {
    if ((size_t)(pinned - event->start) < event->length) pinned = NULL;
}

int main(int count, char **arguments) {
    warm_up();
    char *early[COUNT];
    for (int i = 0; i < COUNT; i++) early[i] = new_block(MIB, 1);
    int (*listen)(int, int, void *, void *) = dlsym(load(arguments[1], RTLD_GLOBAL), "ucm_set_event_handler");
    MUST(listen(VM_UNMAPPED, 1000, gone, NULL) == 0);
    for (int round = 0; round < 4; round++) {
        char *blocks[COUNT];
        for (int i = 0; i < COUNT; i++) blocks[i] = round ? new_block(MIB, round) : early[i];
        pinned = blocks[COUNT - 4] + MIB / 2;
        for (int i = 0; i < COUNT; i++) release_block(blocks[i]);
        malloc_trim(0);
        unsigned char state = 0;
        char *page = (char *)((uintptr_t)pinned & -(uintptr_t)getpagesize());
        CHECK(!page || (!mincore(page, 1, &state) && state & 1), "round %d: a pinned page went unreported", round);
    }
    return ok();
}
