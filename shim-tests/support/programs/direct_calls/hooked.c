// One function that is short enough to inline and one that only jumps on, with room for a hook.
#define ROOMY __attribute__((aligned(16)))

ROOMY int real(void) { return 1; }
ROOMY int enabled(void) { return 0; }
ROOMY int wrapper(void) { return real(); }
ROOMY int ask(void) { return enabled() * 10 + wrapper(); }
