// Makes two of a library's functions return 7 by overwriting them, as a mock library would.
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

int enabled(void), wrapper(void), ask(void);

static void hook(void *function) {
    mprotect((void *)((uintptr_t)function & ~4095), 4096, PROT_READ | PROT_WRITE | PROT_EXEC);
    memcpy(function, "\xb8\x07\0\0\0\xc3", 6);
}

int main(void) {
    hook(enabled);
    hook(wrapper);
    printf("%d\n", ask());
}
