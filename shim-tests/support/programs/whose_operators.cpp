// Prints the file that serves each of the plain operators, after using them.
#include <cstdio>
#include <cstdlib>
#include <dlfcn.h>
#include <new>

#ifdef REPLACES
void operator delete[](void *block) noexcept { operator delete(block); }
#endif

static void show(void *function) {
    Dl_info found;
    puts(dladdr(function, &found) ? found.dli_fname : "unknown");
}

int main() {
    for (size_t i = 0; i < 100000; i++) {
        operator delete(operator new(i % 2000), i % 2000);
        operator delete[](operator new[](i % 2000));
    }
    show((void *)static_cast<void *(*)(size_t)>(operator new));
    show((void *)static_cast<void (*)(void *, size_t)>(operator delete));
    show(dlsym(RTLD_DEFAULT, "_Znam"));
}
