// Stacks that are hard to unwind. The first argument names one.
#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <ucontext.h>
#include <unistd.h>

#include "profile_sites.h"

SITE(leaf)

#define CALLER(name, call) \
    FRAME void name(void) { call; NO_TAIL_CALL(); }

CALLER(middle, leaf(100))

FRAME int compare(const void *a, const void *b) { return !leaf(100); }
CALLER(sort, qsort((int[]){2, 1}, 2, sizeof(int), compare))

FRAME void realigned(int length) {
    _Alignas(128) char fixed[128];
    char varying[length];
    sink = fixed, sink = varying;
    middle();
    NO_TAIL_CALL();
}
FRAME void variable(int length) {
    sink = __builtin_alloca(length);
    realigned(length);
    NO_TAIL_CALL();
}

FRAME void handler(int signal) { leaf(100), _exit(0); }
FRAME void faulting(void) { *(volatile int *)sink = 0; }

FRAME void signalled(int flags) {
    static char alternate[1 << 16];
    sigaltstack(&(stack_t){.ss_sp = alternate, .ss_size = sizeof alternate}, NULL);
    sigaction(SIGSEGV, &(struct sigaction){.sa_handler = handler, .sa_flags = flags}, NULL);
    sink = NULL;
    faulting();
    NO_TAIL_CALL();
}

FRAME void recurse(int depth) {
    depth ? recurse(depth - 1) : middle();
    NO_TAIL_CALL();
}

// Leaves the profiler 3 KiB.
FRAME void *nearly_full(void *bottom) {
    sink = __builtin_alloca((char *)__builtin_frame_address(0) - (char *)bottom - 3072);
    middle();
    return NULL;
}

static char *guarded_stack(size_t size) {
    size_t guard = 1 << 16;
    char *all = mmap(NULL, size + 2 * guard, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    mprotect(all + guard, size, PROT_READ | PROT_WRITE);
    return all + guard;
}

static void small_thread(void) {
    pthread_t thread;
    pthread_attr_t attributes;
    char *stack = guarded_stack(PTHREAD_STACK_MIN);
    pthread_attr_init(&attributes);
    pthread_attr_setstack(&attributes, stack, PTHREAD_STACK_MIN);
    pthread_create(&thread, &attributes, nearly_full, stack);
    pthread_join(thread, NULL);
}

CALLER(coroutine, middle())

static void run_coroutine(void) {
    ucontext_t back, context;
    getcontext(&context);
    context.uc_stack = (stack_t){.ss_sp = guarded_stack(1 << 16), .ss_size = 1 << 16};
    context.uc_link = &back;
    makecontext(&context, coroutine, 0);
    swapcontext(&back, &context);
}

// Allocates while its saved frame pointer and return address hold nonsense.
FRAME void scribbler(size_t frame_pointer, size_t return_address) {
    volatile size_t *record = __builtin_frame_address(0);
    size_t saved[2] = {record[0], record[1]};
    record[0] = frame_pointer, record[1] = return_address;
    leaf(100);
    record[0] = saved[0], record[1] = saved[1];
}

static void scribble(void) {
    size_t here = (size_t)__builtin_frame_address(0), guard = (size_t)guarded_stack(0);
    size_t values[] = {0, 1, -1, -8, 1ul << 47, guard, here, here + 3, here + (1 << 19)};
    for (int a = 0; a < 9; a++) {
        for (int b = 0; b < 9; b++) scribbler(values[a], values[b]);
        for (int offset = 0; offset < 100; offset++) {
            scribbler(values[a], (size_t)variable + offset);
            scribbler(values[a], (size_t)qsort + 977 * offset);
        }
    }
}

// Calls `middle` from generated code that keeps a frame pointer.
FRAME void interpreter(void) {
#ifdef __x86_64__
    unsigned char code[] = {0x55, 0x48, 0x89, 0xe5, 0xff, 0xd7, 0x5d, 0xc3};
#else
    unsigned code[] = {0xa9bf7bfd, 0x910003fd, 0xd63f0000, 0xa8c17bfd, 0xd65f03c0};
#endif
    char *page = memcpy(guarded_stack(1 << 16), code, sizeof code);
    mprotect(page, 1 << 16, PROT_READ | PROT_EXEC);
    __builtin___clear_cache(page, page + sizeof code);
    ((void (*)(void (*)(void)))page)(middle);
    NO_TAIL_CALL();
}

// Their stacks start at the same address, and differ only in an outer frame.
CALLER(first_twin, middle())
FRAME void second_twin(void) { middle(), sink = NULL; }

// With the same sum of sizes these also do, and each leaves the other's frames intact in its gap.
FRAME void inner_gap(int size) {
    sink = __builtin_alloca(size);
    middle();
    NO_TAIL_CALL();
}
#define OUTER_GAP(name) \
    FRAME void name(int size, int rest) { sink = __builtin_alloca(size), inner_gap(rest); NO_TAIL_CALL(); }
OUTER_GAP(narrow_gap)
OUTER_GAP(wide_gap)

FRAME void alike(int unit) {
    for (int round = 0; round < 500; round++) first_twin(), second_twin(), second_twin();
    for (int round = 0; round < 500; round++) narrow_gap(unit, 2 * unit);
    for (int round = 0; round < 700; round++) wide_gap(2 * unit, unit);
}

int main(int count, char **arguments) {
#define IS(name) (strcmp(arguments[1], name) == 0)
    if (IS("callback")) sort();
    if (IS("realigned")) variable(count * 100);
    if (IS("signal")) signalled(0);
    if (IS("alternate-stack")) signalled(SA_ONSTACK);
    if (IS("alike")) alike(count * 4096);
    if (IS("deep")) recurse(5000);
    if (IS("small-thread")) small_thread();
    if (IS("coroutine")) run_coroutine();
    if (IS("scribbled")) scribble();
    if (IS("generated")) interpreter();
}
