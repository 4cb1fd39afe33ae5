// Gigabytes of barely touched buffers are no excuse for keeping the space between survivors.
#include "footprint.h"

int main(void) {
    for (int i = 0; i < 30000; i++) use(65000, 1);
    for (size_t size = 1000; size <= 6000; size += size / 4) release(fill(48 * MIB, size), 60000 / size);
    return keeps_promise();
}
