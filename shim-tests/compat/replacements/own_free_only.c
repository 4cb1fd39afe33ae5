// A program defines only free, to wipe each block before __libc_free gets it.
#include "workload.h"

void __libc_free(void *);

void free(void *block) {
    if (block) memset(block, 0, malloc_usable_size(block));
    __libc_free(block);
}

int main(void) {
    use_everything();
    return ok();
}
