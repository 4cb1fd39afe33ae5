// A library that profile_python.py calls. ctypes releases the GIL around each call.
#include <stdlib.h>

static void *volatile block;

void without_gil(void) { block = malloc(12345); }

void call_back(void (*function)(void)) {
    function();
    block = NULL;
}

void churn(void) {
    for (;;) free(block = malloc(100));
}
