// Stands in for an allocator's shared library: malloc, and one function of its own.
#include <stddef.h>

void *__libc_malloc(size_t);
void *malloc(size_t size) { return __libc_malloc(size); }
int OWN_FUNCTION(void) { return 0; }
