// A second preloaded allocator defines only the four functions that glibc requires of a
// replacement, so glibc's malloc_usable_size must never see its blocks.
#include "workload.h"

int main(int argc, char **argv) { return with_second_preload(argv, use_the_basics); }
