// Freeing 128 MiB of small blocks lowers resident memory while the program goes on lightly.
#include "case.h"

static void serve_a_request(void) { free_chain(new_chain(1500, 64 * KIB)); }

int main(void) {
    warm_up();
    long before = resident_mib();
    free_chain(new_chain(1500, 128 * MIB));
    expect_resident_to_fall(before + 48, serve_a_request);
    return ok();
}
