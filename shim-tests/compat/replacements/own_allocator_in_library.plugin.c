#include "mapped.h"

void *pool_allocate(size_t size) { return take(16, size); }
