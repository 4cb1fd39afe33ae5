// Each call_NAME makes one kind of call through the PLT or the GOT.

#include <stdlib.h>
#include <string.h>

#define CALLER(name, call) int call_##name(void) { return (call) + 1000; }

#ifdef OTHER_BUILD
// Moves all the code that follows.
__asm__(".text\n.skip 48, 0xcc");
#endif

int outside(void);
int outside_preloaded(void);
int versioned(void);
int old_version(void);
__asm__(".symver old_version, versioned@OLD");

static volatile int ten = 10;
int own(void) { return ten; }
int own_preloaded(void) { return 11; }
int own_in_program(void) { return 12; }
int tiny(int value) { return value + 1; }
int wrapper(void) { return outside(); }

CALLER(own, own())
CALLER(own_preloaded, own_preloaded())
CALLER(own_in_program, own_in_program())
CALLER(tiny, tiny(20))
CALLER(wrapper, wrapper())
CALLER(outside_preloaded, outside_preloaded())
CALLER(new_version, versioned())
CALLER(old_version, old_version())
CALLER(libc_ifunc, (int)strlen("seven.."))
int call_tail(void) { return own(); }

void *volatile block;
CALLER(malloc, (block = malloc(40)) != NULL)
CALLER(free, (free(block), 0))

// Under lazy binding this resolver runs after the constructor, and its choice shows that.
static volatile int constructed;
__attribute__((constructor)) static void construct(void) { constructed = 1; }
static int early(void) { return 30; }
static int late(void) { return 31; }
static int (*choose(void))(void) { return constructed ? late : early; }
static int chosen_inside(void) __attribute__((ifunc("choose")));
int chosen(void) __attribute__((ifunc("choose")));
CALLER(own_ifunc, chosen())
CALLER(local_ifunc, chosen_inside())

__attribute__((weak)) int absent(void);
CALLER(absent, ten == 0 ? absent() : 0)

__attribute__((visibility("hidden"))) int (*pointer)(void) = own;
void repoint(void) { pointer = outside; }
CALLER(pointer, pointer())

// The five bytes in the middle are a table, although they read as a call through the PLT.
__asm__(".text\n"
        ".globl call_data\n"
        ".type call_data, @function\n"
        "call_data:\n"
        "  .cfi_startproc\n"
        "  jmp 2f\n"
        "1:call own@PLT\n"
        "2:mov 1b+1(%rip), %eax\n"
        "  ret\n"
        "  .cfi_endproc\n"
        ".size call_data, . - call_data\n");
