// A thread may fork while another holds the loader's list lock, as an unwinder does. The child,
// which inherits that lock for good, can use every heap function.
#include <link.h>

#include "case.h"

static void use_heap(void) {
    warm_up();
    free(memalign(MIB, 64 * MIB));
    malloc_trim(0);
    mallopt(M_TOP_PAD, 0);
    mallinfo2();
    malloc_stats();
}

static void *fork_once(void *result) {
    in_child(use_heap);
    return result;
}

static int wait_for_fork(struct dl_phdr_info *library, size_t size, void *data) {
    in_thread(fork_once, NULL);
    return 1;
}

int main(void) {
    alarm(TIME_LIMIT);
    dl_iterate_phdr(wait_for_fork, NULL);
    return ok();
}
