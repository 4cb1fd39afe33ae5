// However a program finds malloc, realloc, malloc_usable_size and free, any one of them takes the
// blocks of any other: by name, by __libc_ name, through a handle on libc, or by symbol version.
#include <gnu/lib-names.h>

#include "case.h"

#ifdef __x86_64__
#define FIRST_VERSION "GLIBC_2.2.5"
#else
#define FIRST_VERSION "GLIBC_2.17"
#endif

enum { WAYS = 5 };

static void *find(int way, const char *name) {
    char prefixed[64];
    snprintf(prefixed, sizeof prefixed, "__libc_%s", name);
    void *libc = load(LIBC_SO, 0);
    void *found[WAYS] = {dlsym(RTLD_DEFAULT, name), dlsym(RTLD_DEFAULT, prefixed), dlsym(libc, name),
                         dlsym(libc, prefixed), dlvsym(RTLD_NEXT, name, FIRST_VERSION)};
    return found[way] ? found[way] : found[0];
}

static void pass_along(size_t size, int maker, int resizer, int releaser) {
    void *(*allocate)(size_t) = find(maker, "malloc");
    size_t (*measure)(void *) = find(resizer, "malloc_usable_size");
    void *(*resize)(void *, size_t) = find(resizer, "realloc");
    void (*release)(void *) = find(releaser, "free");
    void *block = filled(allocate(size), 24, 7);
    CHECK(measure(block) >= size, "way %d mismeasured a block from way %d", resizer, maker);
    block = resize(block, size * 3);
    CHECK(block && holds_only(block, 24, 7), "way %d damaged a block from way %d", resizer, maker);
    release(block);
    release(allocate(size));
}

int main(void) {
    size_t sizes[] = {24, 3000, 200 * KIB, 40 * MIB};
    warm_up();
    for (size_t i = 0; i < COUNT(sizes); i++)
        for (int ways = 0; ways < WAYS * WAYS * WAYS; ways++)
            pass_along(sizes[i], ways % WAYS, ways / WAYS % WAYS, ways / WAYS / WAYS);
    return ok();
}
