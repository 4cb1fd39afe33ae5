#include <pthread.h>
#include <stdlib.h>

static void handler(void) { abort(); }

__attribute__((constructor)) static void load(void) { pthread_atfork(handler, handler, handler); }
