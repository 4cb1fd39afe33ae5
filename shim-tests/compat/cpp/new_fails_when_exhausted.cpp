// When memory really runs out, every form of new calls the handler and then fails, and a handler
// that frees a reserve lets it succeed.
#include "new_forms.h"

static void *reserve;

int main(int argc, char **argv) {
    restart_under_limit(argv, RLIMIT_AS, 1024 * MIB);
    warm_up();
    reserve = malloc(100 * MIB);
    while (malloc(MIB)) {}
    expect_every_new_to_fail(2 * MIB);
    std::set_new_handler([] { free(reserve), std::set_new_handler(nullptr); });
    MUST(operator new(2 * MIB, std::nothrow));
    return ok();
}
