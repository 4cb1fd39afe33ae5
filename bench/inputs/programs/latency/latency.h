// Each of these programs prints one figure, which it reads off its thread's CPU clock.
#include <time.h>

#include "footprint.h"

static inline double thread_cpu_ms(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1e3 + now.tv_nsec / 1e6;
}

static inline int print_figure(long figure) { return dprintf(1, "%ld\n", figure) < 0; }
