// A library to preload beside the shim. As the program named by OBSERVED exits, it prints the
// address of a fresh block, which shows whose heap was serving it.
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

__attribute__((destructor)) static void observe(void) {
    const char *observed = getenv("OBSERVED");
    if (observed && strcmp(observed, program_invocation_short_name) == 0)
        dprintf(2, "observed a block at %zu\n", (size_t)malloc(200));
}
