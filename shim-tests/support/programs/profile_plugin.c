// Built twice, with different values of NAME and FRAME_BYTES, so that the same return address
// needs different unwinding in each.
#include "profile_sites.h"

FRAME void NAME(void) {
    char frame[FRAME_BYTES];
    sink = frame;
    free(sink = malloc(100));
    NO_TAIL_CALL();
}

void (*entry)(void) = NAME;

#ifdef PADDING
// Too large for the gaps between earlier mappings.
char padding[PADDING];
#endif
