// new_node holds 91% of the peak, spread over 40 stacks. The largest single stack is load_config's.
#include <stdlib.h>
#include <string.h>

#define NOINLINE __attribute__((noinline))

void *kept[400000];
int count;

NOINLINE void new_node(void) {
    for (int i = 0; i < 2000; i++) kept[count++] = memset(malloc(1000), 1, 1000);
}

NOINLINE void load_config(void) { kept[count++] = memset(malloc(8 << 20), 1, 8 << 20); }

#define TEN(DO, x) DO(x##0) DO(x##1) DO(x##2) DO(x##3) DO(x##4) DO(x##5) DO(x##6) DO(x##7) DO(x##8) DO(x##9)
#define FORTY(DO) TEN(DO, a) TEN(DO, b) TEN(DO, c) TEN(DO, d)
#define DEFINE(x) NOINLINE void parse_##x(void) { new_node(); count++; }
#define CALL(x) parse_##x();

FORTY(DEFINE)

int main(void) {
    load_config();
    FORTY(CALL)
}
