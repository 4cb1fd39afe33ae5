// Threads that stay alive take turns at a job, which leaves results among its scratch blocks. Each
// fills the gaps that the others left, where glibc would grow an arena for every one.
#include "footprint.h"

static size_t block_size;

static void job(void) { release(fill(32 * MIB, block_size), 16); }

static void run_jobs(size_t size) {
    block_size = size;
    park_threads(4, job);
    char label[40];
    snprintf(label, sizeof label, "peak with %zu", size);
    report(label, status_mib("VmHWM:"), 60);
}

int main(void) { return FOR_SIZES(run_jobs, 5000, 20000, 100000); }
