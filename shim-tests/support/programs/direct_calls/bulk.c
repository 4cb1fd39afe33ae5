// Nearly 4 MiB of code that calls itself, which takes about 100 ms of running to repay.

int bulk(void) { return 0; }

__asm__(".text\n"
        ".type filler, @function\n"
        "filler:\n"
        ".rept 1000 * 32\n"
        "  call bulk@PLT\n"
        "  .nops 123\n"
        ".endr\n"
        "  ret\n"
        ".size filler, . - filler\n");
