// Correct programs that take away what a profiler relies on.
#include <dlfcn.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#include "profile_sites.h"

SITE(kept)
SITE(in_child)

// Calls its second argument with its first, and keeps a frame pointer.
#ifdef __x86_64__
static const unsigned char STUB[] = {0x55, 0x48, 0x89, 0xe5, 0xff, 0xd6, 0x5d, 0xc3};
#else
static const unsigned STUB[] = {0xa9bf7bfd, 0x910003fd, 0xd63f0020, 0xa8c17bfd, 0xd65f03c0};
#endif
enum { STUBS = 200000 };
static char *_Atomic stubs;
static atomic_int started, finished;

static void *call_stubs(void *unused) {
    free(sink = malloc(1));
    started = 1;
    while (!stubs) usleep(100);
    for (int i = 0; i < STUBS; i++)
        free(((void *(*)(size_t, void *))(stubs + i * sizeof STUB))(100, kept));
    finished = 1;
    return unused;
}

// Each stub is a new return address, just above the place where the library comes and goes.
static void generated(const char *library) {
    pthread_t thread;
    pthread_create(&thread, NULL, call_stubs, NULL);
    while (!started) usleep(100);
    char *code = mmap(NULL, STUBS * sizeof STUB, PROT_READ | PROT_WRITE | PROT_EXEC,
                      MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    for (int i = 0; i < STUBS; i++) memcpy(code + i * sizeof STUB, STUB, sizeof STUB);
    __builtin___clear_cache(code, code + STUBS * sizeof STUB);
    stubs = code;
    while (!finished) dlclose(dlopen(library, RTLD_NOW));
    pthread_join(thread, NULL);
}

// Calls its second argument with its first, and has its third in the frame pointer meanwhile.
#ifdef __x86_64__
static const unsigned char WILD_STUB[] = {0x55, 0x48, 0x89, 0xd5, 0xff, 0xd6, 0x5d, 0xc3};
#else
static const unsigned WILD_STUB[] = {0xa9bf7bfd, 0xaa0203fd, 0xd63f0020, 0xa8c17bfd, 0xd65f03c0};
#endif
enum { COROUTINE_STACK = 1 << 17 };
static char *flickering;

static void *flicker(void *unused) {
    while (!finished) mprotect(flickering, 1, PROT_NONE), mprotect(flickering, 1, PROT_READ);
    return unused;
}

static void call_wild_stub(void) {
    for (int i = 0; i < STUBS; i++) free(((void *(*)(size_t, void *, void *))stubs)(100, kept, flickering));
}

// On a coroutine's stack, a guessed frame lies in a page that another thread keeps taking away.
static void wild(void) {
    char *memory = mmap(NULL, 2 * COROUTINE_STACK, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    stubs = memcpy(memory, WILD_STUB, sizeof WILD_STUB), flickering = memory + COROUTINE_STACK;
    __builtin___clear_cache(memory, memory + sizeof WILD_STUB);
    ucontext_t caller, coroutine;
    getcontext(&coroutine);
    coroutine.uc_stack = (stack_t){.ss_sp = memory, .ss_size = COROUTINE_STACK}, coroutine.uc_link = &caller;
    makecontext(&coroutine, call_wild_stub, 0);
    pthread_t thread;
    pthread_create(&thread, NULL, flicker, NULL);
    swapcontext(&caller, &coroutine);
    finished = 1;
    pthread_join(thread, NULL);
}

static void in_turn(char **libraries) {
    for (int i = 0; i < 10; i++) {
        void *library = dlopen(libraries[i % 2], RTLD_NOW);
        (*(void (**)(void))dlsym(library, "entry"))();
        dlclose(library);
    }
}

// Allocates from 2 to the power of `depth` different stacks.
FRAME void branch(int depth) {
    if (depth == 0) return free(kept(100));
    branch(depth - 1);
    branch(depth - 1);
    NO_TAIL_CALL();
}

static void filtered(int depth) {
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_mremap, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog filter = {4, rules};
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) || prctl(PR_SET_SECCOMP, 2, &filter)) exit(1);
    branch(depth);
}

static void raw_clone(void) {
    void *freed = kept(1000), *resized = kept(1000);
    if (syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0) == 0) {
        free(freed);
        sink = realloc(resized, 5000);
        _exit(!in_child(1000));
    }
    int status;
    if (wait(&status) < 0 || status != 0) exit(1);
}

int main(int count, char **words) {
    if (!strcmp(words[1], "generated")) generated(words[2]);
    if (!strcmp(words[1], "wild")) wild();
    if (!strcmp(words[1], "in-turn")) in_turn(words + 2);
    if (!strcmp(words[1], "raw-clone")) raw_clone();
    if (!strcmp(words[1], "filtered")) filtered(atoi(words[2]));
    if (!strcmp(words[1], "cramped")) {
        struct rlimit limit = {256 << 20, 256 << 20};
        if (setrlimit(RLIMIT_AS, &limit)) exit(1);
        filtered(atoi(words[2]));
    }
}
