// A program that has repeated a burst ten times in quick succession is small after each.
#include "footprint.h"

int main(void) {
    for (int burst = 1; burst <= 10; burst++) {
        spike(100 * MIB, 2 * KIB);
        if (burst == 5) expect_promise("half-way");
    }
    return keeps_promise();
}
