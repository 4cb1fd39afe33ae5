// malloc_trim in one thread gives back the pages between the survivors of others.
#include "footprint.h"

static void job(void) { release(fill(24 * MIB, 900), 200); }

int main(void) {
    keep_until_trimmed();
    park_threads(8, job);
    malloc_trim(0);
    return keeps_promise();
}
