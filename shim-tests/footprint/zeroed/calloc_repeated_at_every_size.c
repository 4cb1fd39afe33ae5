// Tables that are made, barely used and freed again and again never need clearing.
#include "footprint.h"

static void job(size_t size) {
    for (int round = 0; round < 4; round++) {
        struct blocks tables = {new_table(256 * MIB / size), 256 * MIB / size};
        for (size_t i = 0; i < tables.count; i++) ((char *)(tables.at[i] = calloc(1, size)))[100] = 1;
        if (round < 3) release(tables, 0);
    }
}

int main(void) { return FOR_SIZES(job, 200 * KIB, MIB, 8 * MIB, 64 * MIB); }
