// Preloaded, to take the place of a library's own function and of a versioned one.

int own_preloaded(void) { return 50; }
int outside_preloaded(void) { return 60; }
