// A program defines the whole malloc family, with headers, on top of the __libc_ names.
#include "headed.h"
#include "workload.h"

void *__libc_malloc(size_t), __libc_free(void *);

static void *obtain(size_t size) { return __libc_malloc(size); }
static void release(void *memory, size_t size) { __libc_free(memory); }

int main(void) {
    use_everything();
    return ok();
}
