// glibc maps the long blocks apart, so they do not keep it from trimming the short ones.
#include "footprint.h"

static void job(size_t spacing) {
    struct blocks full = {new_table(4000), 4000};
    for (size_t i = 0; i < full.count; i++) {
        full.at[i] = filled(60 * KIB);
        if (i % spacing == spacing - 1) use(200 * KIB, 16);
    }
    release(full, 0);
}

int main(void) { return FOR_SIZES(job, 2, 20, 4000); }
