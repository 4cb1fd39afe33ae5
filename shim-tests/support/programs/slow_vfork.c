// Holds 32 MiB, which a child of vfork shares for a while.
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

int main(void) {
    memset(malloc(32 << 20), 1, 32 << 20);
    if (vfork() == 0) _exit(usleep(300000));
    return 0;
}
