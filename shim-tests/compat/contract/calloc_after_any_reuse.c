// calloc gives zeros however the memory was used before and however it came back.
#include "case.h"

static size_t size;
static void *blocks[256];

static size_t count(void) { return size > 8 * MIB / COUNT(blocks) ? 8 * MIB / size + 1 : COUNT(blocks); }

static void *soil(void *result) {
    for (size_t i = 0; i < count(); i++) {
        void *block = i % 3 ? malloc(size) : memalign(256, size);
        blocks[i] = filled(block, malloc_usable_size(block), 0xff);
    }
    return result;
}

static void *release(void *result) {
    for (size_t i = 0; i < count(); i++) free(blocks[i]);
    return result;
}

static void expect_zeros(void) {
    for (size_t i = 0; i < count(); i++) {
        MUST(blocks[i] = calloc(size, 1));
        CHECK(holds_only(blocks[i], size, 0), "calloc of %zu bytes is dirty", size);
    }
    release(NULL);
}

int main(void) {
    warm_up();
    for (size = 24; size < 8 * MIB; size *= 7) {
        release(soil(NULL)), expect_zeros();
        in_thread(release, soil(NULL)), expect_zeros();
        release(in_thread(soil, NULL)), expect_zeros();
        release(soil(NULL)), malloc_trim(0), expect_zeros();
        release(soil(NULL)), in_child(expect_zeros);
        soil(NULL);
        for (size_t i = 0; i < count(); i++) blocks[i] = realloc(blocks[i], size / 3);
        release(NULL), expect_zeros();
    }
    return ok();
}
