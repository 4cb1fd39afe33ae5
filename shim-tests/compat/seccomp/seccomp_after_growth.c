// A program whose heap is well in use installs a filter through syscall(), and goes on to grow,
// shrink and trim the heap, and to exit.
#include "filter.h"

int main(void) {
    struct sock_filter rules[] = {LOAD(nr), ONLY_MEMORY_CALLS};
    warm_up();
    void *chain = new_chain(500, 24 * MIB);
    install(FILTER(rules));
    free_chain(grow_and_shrink(chain));
    malloc_trim(0);
    mallinfo2();
    return ok();
}
