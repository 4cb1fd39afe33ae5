// Freeing 128 MiB of small blocks lowers resident memory, though the program then sits idle.
#include "case.h"

int main(void) {
    warm_up();
    long before = resident_mib();
    free_chain(new_chain(1500, 128 * MIB));
    expect_resident_to_fall(before + 48, NULL);
    return ok();
}
