static __thread char bytes[2 << 20];

char *storage(void) { return bytes; }
