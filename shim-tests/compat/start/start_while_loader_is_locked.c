// mimalloc may start in a thread that another waits for while it holds the loader's locks: in a
// plugin's constructor, or in a callback of dl_iterate_phdr.
#include <link.h>

#include "case.h"

static const char *plugin;

static int wait_for_thread(struct dl_phdr_info *library, size_t size, void *data) {
    in_thread(churn, NULL);
    return 1;
}

static void while_iterating(void) {
    dl_iterate_phdr(wait_for_thread, NULL);
    expect_started();
}

static void while_loading(void) {
    load(plugin, 0);
    expect_started();
}

int main(int argc, char **argv) {
    plugin = argv[1];
    expect_not_started();
    in_child(while_iterating);
    in_child(while_loading);
    return ok();
}
