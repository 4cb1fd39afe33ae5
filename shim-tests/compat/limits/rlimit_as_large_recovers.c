// Under a 1 GiB address-space limit, memory freed as small blocks can be had again as one block.
#include "exhaustion.h"

int main(int argc, char **argv) {
    restart_under_limit(argv, RLIMIT_AS, 1024 * MIB);
    warm_up();
    exhaust_and_recover(1024 * MIB, MIB);
    exhaust_and_recover(1024 * MIB, 5 * MIB);
    return ok();
}
