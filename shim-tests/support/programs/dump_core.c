// dump_core MEBIBYTES: fills a heap of that size with small blocks, and aborts with a core file.
#include <sys/resource.h>

#include "footprint.h"

int main(int count, char **arguments) {
    use_small_blocks(atol(arguments[1]) * MIB);
    expect_mimalloc();
    if (failures || setrlimit(RLIMIT_CORE, &(struct rlimit){RLIM_INFINITY, RLIM_INFINITY})) return 1;
    abort();
}
