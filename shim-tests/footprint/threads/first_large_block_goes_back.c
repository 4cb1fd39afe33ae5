// Each of a few threads fills and frees one large buffer, and lives on. That is its first call to
// reach glibc, which must still give the buffer a mapping of its own.
#include "footprint.h"

static size_t buffer_size;

static void use_buffer(void) { free(filled(buffer_size)); }

static void use_aligned_buffer(void) {
    free(filled(100));
    free(memset(aligned_alloc(64, buffer_size), 1, buffer_size));
}

static void job(size_t size) {
    spike(8 * MIB, 100);
    buffer_size = size;
    park_threads(1, use_buffer);
    park_threads(3, use_aligned_buffer);
}

int main(void) { return FOR_SIZES(job, 32 * MIB, 56 * MIB); }
