// hold_heap MIB [no-thp]: fills that much heap with small blocks, says "ready", and waits for
// the end of its input.
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

int main(int count, char **arguments) {
    if (count > 2) prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);
    for (long blocks = atol(arguments[1]) * 1024; blocks > 0; blocks--) memset(malloc(1024), 1, 1024);
    char byte;
    return write(1, "ready\n", 6) != 6 || read(0, &byte, 1) < 0;
}
