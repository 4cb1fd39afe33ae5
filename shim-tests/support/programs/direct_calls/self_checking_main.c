#include <stdio.h>

int is_intact(void);

int main(void) { return puts(is_intact() ? "intact" : "changed") < 0; }
