// Daemons overwrite their arguments and environment with a title. mimalloc may start after that.
#include "case.h"

int main(int argc, char **argv) {
    for (char **entry = environ; *entry; entry++) memset(*entry, 'x', strlen(*entry));
    for (int i = 0; i < argc; i++) memset(argv[i], 'x', strlen(argv[i]) + 1), argv[i] = NULL;
    environ = NULL;
    expect_not_started();
    in_child(warm_up);
    warm_up();
    return ok();
}
