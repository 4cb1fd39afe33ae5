// Prints the file whose malloc it calls, then each argument on a line of its own.
// Its variants are the kinds of program that doctor must tell apart.
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#ifdef OWN_MALLOC
void *__libc_malloc(size_t);
void *malloc(size_t size) { return __libc_malloc(size); }
#endif

#ifdef TEXT
const char *volatile text = TEXT;
#endif

#ifdef CALLS
int CALLS();
#endif

int main(int count, char **arguments) {
#ifdef CALLS
    if (count > 1000) CALLS(0);
#endif
#ifdef STATIC
    puts("static");
#else
    Dl_info place;
    puts(dladdr((void *)malloc, &place) ? place.dli_fname : "unknown");
#endif
    for (int i = 1; i < count; i++) puts(arguments[i]);
}
