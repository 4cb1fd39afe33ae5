// Under a 64 MiB data limit, most of it can be allocated, freed and allocated again.
#include "exhaustion.h"

int main(int argc, char **argv) {
    restart_under_limit(argv, RLIMIT_DATA, 64 * MIB);
    exhaust_and_recover(64 * MIB, 20000);
    return ok();
}
