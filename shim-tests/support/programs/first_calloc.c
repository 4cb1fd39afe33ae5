// Before version 2.34, glibc's calloc writes every byte if it is the first call that glibc sees.
#include "case.h"

int main(void) {
    warm_up();
    MUST(calloc(256, MIB));
    CHECK(resident_mib() < 64, "%ld MiB are resident", resident_mib());
    return ok();
}
