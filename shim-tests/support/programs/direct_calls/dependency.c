// A library with two versions of one function, and names that others define too.

int old_versioned(void) { return 1; }
int new_versioned(void) { return 2; }
__asm__(".symver old_versioned, versioned@OLD");
__asm__(".symver new_versioned, versioned@@NEW");

int outside(void) { return 3; }
int outside_preloaded(void) { return 4; }
