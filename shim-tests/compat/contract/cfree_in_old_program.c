// A program linked before glibc 2.26 can still release its blocks with cfree.
#include "case.h"

void old_cfree(void *);
#ifdef __x86_64__
__asm__(".symver old_cfree, cfree@GLIBC_2.2.5");
#else
__asm__(".symver old_cfree, cfree@GLIBC_2.17");
#endif

int main(void) {
    warm_up();
    for (size_t size = 8; size <= 64 * MIB; size *= 2) old_cfree(calloc(1, size));
    return ok();
}
