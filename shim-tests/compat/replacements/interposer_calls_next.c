// A second preloaded library, before or after ours, forwards to the functions that RTLD_NEXT finds.
#include "workload.h"

static void work(void) {
    use_everything();
    expect_started();
}

int main(int argc, char **argv) { return with_second_preload(argv, work); }
