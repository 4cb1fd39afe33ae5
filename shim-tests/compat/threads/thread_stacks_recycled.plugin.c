static __thread char bytes[20000];

char *storage(void) { return bytes; }
