// A whole allocator, which owes nothing to any other.
#pragma once
#include "headed.h"

static void *obtain(size_t size) {
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return memory == MAP_FAILED ? NULL : memory;
}

static void release(void *memory, size_t size) { munmap(memory, size); }
