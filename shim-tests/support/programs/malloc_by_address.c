// Built without PIE, this gives malloc an address inside the program, although it defines none.
#include <stdlib.h>

int main(void) {
    void *(*volatile allocate)(size_t) = malloc;
    return allocate(1) == NULL;
}
