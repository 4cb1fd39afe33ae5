// Page-aligned blocks can be made into guard pages or kept from children, and the heap goes on
// around them without touching them.
#include "case.h"

static void use_heap(void) {
    free_chain(new_chain(4000, 48 * MIB));
    malloc_trim(0);
    mallinfo2();
}

int main(void) {
    size_t page = getpagesize();
    char *blocks[12];
    warm_up();
    for (size_t i = 0; i < COUNT(blocks); i++) {
        blocks[i] = filled(valloc(page << i), page << i, i);
        MUST(i % 2 ? !mprotect(blocks[i], page << i, PROT_NONE) : !madvise(blocks[i], page, MADV_DONTFORK));
    }
    use_heap();
    in_child(use_heap);
    for (size_t i = 0; i < COUNT(blocks); i++) {
        MUST(mprotect(blocks[i], page << i, PROT_READ | PROT_WRITE) == 0 && holds_only(blocks[i], page << i, i));
        free(blocks[i]);
    }
    return ok();
}
