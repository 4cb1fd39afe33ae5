// A few calls after a sleep return the reserve that a process without threads earned while it was busy.
#include "footprint.h"

int main(void) {
    for (int i = 0; i < 20; i++) spike(30 * MIB, 16 * KIB);
    // A busy program does the least housekeeping.
    for (int i = 0; i < 1000; i++) free(filled(8 * KIB));
    usleep(1200000);
    for (int i = 0; i < 2; i++) free(filled(8 * KIB));
    return resident_at_most(16);
}
