// A second preloaded library, before or after ours, adds headers to the next allocator's blocks.
#include "workload.h"

int main(int argc, char **argv) { return with_second_preload(argv, use_everything); }
