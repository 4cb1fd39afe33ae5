// MPI libraries overwrite the start of libc's madvise, munmap and mremap, to learn that pages which
// they have pinned are gone. No freed page loses its contents without their hearing of it.
#include <sys/syscall.h>

#include "case.h"

enum { MOST = 40000 };
static char *pinned[MOST];
static size_t pinned_count;
static __thread int is_real_thread = 1;

static void forget(char *start, size_t length) {
    MUST(is_real_thread);
    for (size_t i = 0; i < pinned_count; i++)
        if ((size_t)(pinned[i] - start) < length) pinned[i] = NULL;
}

static long on_madvise(char *start, size_t length, int advice) {
    if (advice == MADV_DONTNEED) forget(start, length);
    return syscall(SYS_madvise, start, length, advice);
}

static long on_munmap(char *start, size_t length) { return forget(start, length), syscall(SYS_munmap, start, length); }

static long on_mremap(char *start, size_t length, size_t new_length, int flags, void *to) {
    return forget(start, length), syscall(SYS_mremap, start, length, new_length, flags, to);
}

static void overwrite(const char *name, void *hook) {
#ifdef __x86_64__
    struct __attribute__((packed)) { char load[2]; void *target; char jump[3]; } code = {"\x49\xbb", hook, "\x41\xff\xe3"};
#else
    struct { unsigned load, jump; void *target; } code = {0x58000050, 0xd61f0200, hook};
#endif
    char *function = dlsym(RTLD_NEXT, name), *page = (char *)((uintptr_t)function & -(uintptr_t)getpagesize());
    MUST(mprotect(page, function + sizeof code - page, PROT_READ | PROT_WRITE | PROT_EXEC) == 0);
    memcpy(function, &code, sizeof code);
    __builtin___clear_cache(function, function + sizeof code);
}

// Frees all but a few of some blocks, each of which has a byte in its middle pinned.
static void pin_and_free(size_t size, size_t count, size_t grown) {
    static char *blocks[MOST];
    for (size_t i = 0; i < count; i++) blocks[i] = new_block(size, 7), pinned[i] = i % 16 == 1 ? blocks[i] + size / 2 : NULL;
    pinned_count = count;
    for (size_t i = 0; i < count; i++)
        if (i % 50 != 49 && i != count - 1) free(grown ? realloc(blocks[i], grown) : blocks[i]);
    usleep(700000);
    malloc_trim(0);
    for (size_t i = 0; i < count; i++) {
        unsigned char state = 0;
        if (pinned[i]) mincore((void *)((uintptr_t)pinned[i] & -(uintptr_t)getpagesize()), 1, &state);
        CHECK(!pinned[i] || state & 1, "a page of a block of %zu bytes went unannounced", size);
    }
}

static void *sleep_for_ever(void *unused) { return pause(), unused; }

int main(void) {
    // glibc would shrink its heap with brk, which real libraries hook too.
    mallopt(M_TOP_PAD, 256 * MIB);
    start_thread(sleep_for_ever, NULL);
    warm_up();
    free_chain(new_chain(1000, 32 * MIB));
    overwrite("madvise", on_madvise), overwrite("munmap", on_munmap), overwrite("mremap", on_mremap);
    pin_and_free(2000, 16000, 0);
    pin_and_free(MIB, 64, 0);
    pin_and_free(40 * MIB, 3, 300 * MIB);
    return ok();
}
