// Prints the page size and an address near the stack.
#include <stdio.h>
#include <sys/auxv.h>
#include <unistd.h>

int main(void) { printf("%d %lu\n", getpagesize(), getauxval(AT_RANDOM)); }
