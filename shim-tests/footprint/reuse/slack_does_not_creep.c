// Half of a cache is busy. Now and then the other half loses one object in each page, and that run of
// nearly full pages looks like a reason to add more, though the busy ones have room enough.
#include "footprint.h"

enum { SIZE = 1000, IN_A_PAGE = 64, ROUNDS = 50 };

int main(void) {
    struct blocks calm = fill(32 * MIB, SIZE), busy = fill(32 * MIB, SIZE);
    long before = resident_mib();
    for (int round = 0; round < ROUNDS; round++) {
        for (size_t i = round % IN_A_PAGE; i < calm.count; i += IN_A_PAGE) free(calm.at[i]);
        for (size_t i = round % IN_A_PAGE; i < calm.count; i += IN_A_PAGE) calm.at[i] = use(SIZE, 1);
        for (size_t turn = 0; turn < 4 * busy.count; turn++) {
            void **object = busy.at + next_random() % busy.count;
            free(*object);
            *object = use(SIZE, 1);
        }
    }
    return peak_at_most(before + 11);
}
