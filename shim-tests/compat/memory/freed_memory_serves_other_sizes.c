// Memory freed in blocks of one size, by any thread, serves the next phase's blocks of another.
#include "case.h"

int main(void) {
    warm_up();
    int phase = 0;
    for (size_t size = 150; size < 8 * MIB; size *= 5) {
        void *chain = new_chain(size, 48 * MIB);
        phase++ % 2 ? in_thread(free_chain, chain) : free_chain(chain);
    }
    CHECK(status_mib("VmHWM:") < 128, "a peak of %ld MiB for phases of 48", status_mib("VmHWM:"));
    return ok();
}
