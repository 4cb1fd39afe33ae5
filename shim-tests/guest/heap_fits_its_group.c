// A control group allows 16 MiB of a larger hugetlb pool, and 320 MiB of other memory. The kernel
// would enforce either with a signal, here or in a child that copies the heap.
#include "footprint.h"

int main(void) {
    struct blocks heap = fill(64 * MIB, 1000);
    pid_t child = fork();
    for (size_t i = 0; child == 0; i++)
        if (i < heap.count) memset(heap.at[i], 2, 1000);
        else _exit(0);
    await_child(child);
    release(heap, 0);
    for (size_t size = 500; size < 8 * MIB; size *= 20) spike(220 * MIB, size);
    report("off the pool", 4 - status_mib("HugetlbPages:"), 0);
    return finish();
}
