// A library that checksums its code, against the file. -DNAMED marks the bounds as a FIPS module does.
#include <dlfcn.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#ifdef NAMED
#define first FIPS_module_first
#define LINKAGE
#else
#define LINKAGE static
#endif

LINKAGE void first(void) {}
int work(void) { return rand() + rand(); }
static void last(void) { __asm__ volatile("nop"); }

int is_intact(void) {
    Dl_info own;
    dladdr(work, &own);
    int file = open(own.dli_fname, O_RDONLY);
    for (const char *at = (char *)first; at < (char *)last; at++) {
        char stored;
        if (pread(file, &stored, 1, at - (char *)own.dli_fbase) != 1 || stored != *at) return 0;
    }
    return 1;
}

int length(void) { return (char *)last - (char *)first; }
