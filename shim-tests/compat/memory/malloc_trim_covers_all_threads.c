// malloc_trim gives back the freed blocks of other threads, whether those wait or have ended.
#include "idle_threads.h"

static void free_and_trim(long before, const char *whose) {
    free_their_blocks();
    malloc_trim(0);
    CHECK(resident_mib() - before < 32, "%ld MiB of %s threads stay", resident_mib() - before, whose);
}

int main(void) {
    warm_up();
    long before = resident_mib();
    start_holders();
    end_holders();
    free_and_trim(before, "ended");
    start_holders();
    free_and_trim(before, "waiting");
    return ok();
}
