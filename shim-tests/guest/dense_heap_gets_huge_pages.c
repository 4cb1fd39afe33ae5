// At least half of a dense heap is on huge pages.
#include "footprint.h"

int main(void) {
    use_small_blocks(128 * MIB);
    long huge = figure_mib("/proc/self/smaps_rollup", "AnonHugePages:");
    report("on small pages", resident_mib() - huge, 64);
    return finish();
}
