// Barely used buffers of up to 4 MiB grow by half at a time. Copying their zeros would fault them in.
#include "footprint.h"

int main(void) {
    void *buffers[128] = {0};
    for (int i = 0; i < 900; i++) {
        size_t low = 64 * KIB << next_random() % 6, size = low + next_random() % low;
        void **buffer = buffers + next_random() % COUNT(buffers);
        free(*buffer);
        *buffer = use(size / 8, 2 * KIB);
        for (size_t now = size / 8; now < size;) *buffer = realloc(*buffer, now += now / 2);
    }
    return peak_at_most(beyond_glibc("peak", 50, 0));
}
