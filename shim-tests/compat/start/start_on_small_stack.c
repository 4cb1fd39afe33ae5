// mimalloc may start in a thread with the smallest stack, 4 KiB of it in use, or on a coroutine's
// stack of 8 KiB.
#include <limits.h>
#include <ucontext.h>

#include "case.h"

static void *cross_with_stack_in_use(void *result) {
    volatile char in_use[4096];
    in_use[0] = in_use[4095] = 1;
    warm_up();
    return in_use[0] ? result : NULL;
}

static void in_small_thread(void) {
    pthread_t thread;
    pthread_attr_t small;
    pthread_attr_init(&small);
    MUST(pthread_attr_setstacksize(&small, PTHREAD_STACK_MIN) == 0);
    MUST(pthread_create(&thread, &small, cross_with_stack_in_use, NULL) == 0);
    join(thread);
}

static void in_coroutine(void) {
    static ucontext_t caller, coroutine;
    char *guard = mmap(NULL, MIB, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    char *stack = guard + MIB / 2;
    MUST(mprotect(stack, MIB / 2, PROT_READ | PROT_WRITE) == 0 && getcontext(&coroutine) == 0);
    coroutine.uc_stack = (stack_t){.ss_sp = stack, .ss_size = 8 * KIB};
    coroutine.uc_link = &caller;
    makecontext(&coroutine, warm_up, 0);
    MUST(swapcontext(&caller, &coroutine) == 0);
}

int main(void) {
    // Lazy binding needs kilobytes of stack of its own, so it happens here.
    void *block = realloc(new_block(8, 1), 16);
    MUST(holds_only(block, 8, 1));
    free(block);
    expect_not_started();
    in_child(in_small_thread);
    in_child(in_coroutine);
    return ok();
}
