// calloc gives zeros where madvise reports success and does nothing, as under old versions of
// qemu-user. That may hold from the start, or begin after memory has been given back.
#include "filter.h"

static void ignore_madvise(void) {
    struct sock_filter rules[] = {LOAD(nr), REFUSE(madvise, 0), ANSWER(SECCOMP_RET_ALLOW)};
    install(FILTER(rules));
}

static void expect_zeros(void) {
    for (size_t size = 1000; size < 4 * MIB; size *= 15) {
        void *chain = NULL;
        free_chain(new_chain(size, 64 * MIB));
        malloc_trim(0);
        for (size_t total = 0; total < 64 * MIB; total += size) {
            void **block = calloc(1, size);
            CHECK(block && holds_only(block, size, 0), "a block of %zu bytes was not zero", size);
            *block = chain, chain = block;
        }
        free_chain(chain);
    }
}

int main(int count, char **arguments) {
    warm_up();
    if (!restarted()) free_chain(new_chain(1000, 64 * MIB)), ignore_madvise();
    expect_zeros();
    // Without the runner's word, the shim takes an inherited filter to allow madvise.
    if (!restarted()) unsetenv("MISHIM_SECCOMP"), restart(arguments);
    return ok();
}
