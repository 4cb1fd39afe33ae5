// A queue of buffers that are sized for the worst case and barely used needs no system call for each.
#include "latency.h"

int main(void) {
    enum { COUNT = 64, TURNS = 3000 };
    static void *queue[COUNT];
    use_small_blocks(4 * MIB);
    double before = thread_cpu_ms();
    for (int i = 0; i < COUNT * TURNS; i++) {
        free(queue[i % COUNT]);
        queue[i % COUNT] = use(256 * KIB, 1000);
    }
    return print_figure((thread_cpu_ms() - before) * 1e6 / COUNT / TURNS);
}
