// Looks like a Ruby of a version that the profiler does not know.
#include <stdlib.h>

const int ruby_api_version[3] = {9, 0, 0};
void *volatile kept;

__attribute__((noinline)) void rb_eval_string(void) { kept = malloc(1 << 20); }

int main(void) { rb_eval_string(); }
