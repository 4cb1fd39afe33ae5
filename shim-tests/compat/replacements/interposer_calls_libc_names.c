// A second preloaded library, before or after ours, forwards to the __libc_ names.
#include "workload.h"

int main(int argc, char **argv) { return with_second_preload(argv, use_everything); }
