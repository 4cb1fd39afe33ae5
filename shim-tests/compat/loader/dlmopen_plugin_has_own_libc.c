// A plugin in a link namespace of its own, with its own libc, allocates beside the host.
#include "case.h"

static void *(*plugin_churn)(void *);

static void *both(void *result) { return churn(plugin_churn(result)); }

int main(int argc, char **argv) {
    warm_up();
    void *plugin = dlmopen(LM_ID_NEWLM, argv[1], RTLD_NOW);
    CHECK(plugin, "%s", dlerror());
    plugin_churn = dlsym(plugin, "plugin_churn");
    in_thread(both, both(NULL));
    MUST(dlclose(plugin) == 0);
    warm_up();
    return ok();
}
