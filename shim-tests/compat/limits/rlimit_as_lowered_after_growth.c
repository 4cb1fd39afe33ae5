// A program whose heap has grown to 16 MiB limits itself to 256 MiB of address space, and can
// still use most of that.
#include "exhaustion.h"

int main(void) {
    warm_up();
    free_chain(new_chain(300, 16 * MIB));
    set_limit(RLIMIT_AS, 256 * MIB);
    exhaust_and_recover(256 * MIB, MIB);
    return ok();
}
