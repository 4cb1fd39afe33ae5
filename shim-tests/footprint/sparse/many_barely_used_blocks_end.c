// Each of many blocks between long buffers has one page in use. Together they are a burst, which
// glibc has at the top of its heap.
#include "footprint.h"

int main(void) {
    // glibc then keeps the buffers in its heap.
    free(use(20 * MIB, 1));
    for (int i = 0; i < 100; i++) use(9000000, 1);
    struct blocks burst = {new_table(25000), 25000};
    for (size_t i = 0; i < burst.count; i++) burst.at[burst.count - 1 - i] = use(11000, 100);
    release(burst, 0);
    return keeps_promise();
}
