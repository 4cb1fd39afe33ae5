// A program that is under way reserves 64 TiB at an address of its choosing.
#include "case.h"

int main(void) {
    warm_up();
    void *wanted = (void *)(16 * MIB * MIB);
    void *granted = mmap(wanted, 64 * MIB * MIB, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    CHECK(granted == wanted, "the range was not free");
    churn(NULL);
    return ok();
}
