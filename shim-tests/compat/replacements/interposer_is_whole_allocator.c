// A second preloaded library, before or after ours, is an allocator in its own right.
#include "workload.h"

int main(int argc, char **argv) { return with_second_preload(argv, use_everything); }
