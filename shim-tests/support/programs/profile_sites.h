// Helpers for programs whose call stacks the profiler's tests look for by name.
#include <stdlib.h>

static void *volatile sink;

// A function that stays a frame of its own.
#define FRAME __attribute__((noinline, noclone))
// After a last call, keeps it from becoming a jump.
#define NO_TAIL_CALL() __asm__ volatile("")

// Defines a function that allocates a block.
#define SITE(name) \
    FRAME void *name(size_t size) { return sink = malloc(size); }
