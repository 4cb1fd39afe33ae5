// An allocator that puts a header before each block, and stops at a block that is not its own.
// The file that includes this supplies obtain() and release().
#pragma once
#include "wrappers.h"

static void *obtain(size_t size);
static void release(void *memory, size_t size);

// The seal comes last, where glibc would look for a block's size.
struct header {
    void *memory;
    size_t obtained, size, seal;
};

static const size_t SEAL = 0x5ea15ea15ea15ea0;

static struct header *header_of(void *block) {
    struct header *header = (struct header *)block - 1;
    CHECK(header->seal == SEAL, "the other allocator was handed %p, which it did not make", block);
    return header;
}

static void *take(size_t alignment, size_t size) {
    size_t obtained = size + alignment + sizeof(struct header);
    char *memory = obtain(obtained);
    if (!memory) return NULL;
    void *block = (void *)(((uintptr_t)memory + obtained - size) & -alignment);
    ((struct header *)block)[-1] = (struct header){memory, obtained, size, SEAL};
    return block;
}

static void give_back(void *block) {
    struct header *header = header_of(block);
    header->seal = 0;
    release(header->memory, header->obtained);
}

static size_t size_of(void *block) { return header_of(block)->size; }
