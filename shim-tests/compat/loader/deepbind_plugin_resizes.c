// A plugin loaded with RTLD_DEEPBIND, and bound lazily, can measure and resize the host's blocks,
// and the host can free what the plugin allocates.
#include "case.h"

int main(int argc, char **argv) {
    void *plugin = dlopen(argv[1], RTLD_LAZY | RTLD_DEEPBIND);
    MUST(plugin);
    void *(*double_it)(void *, size_t) = dlsym(plugin, "double_it");
    void *(*make)(size_t, int) = dlsym(plugin, "make");
    warm_up();
    for (size_t size = 16; size <= 16 * MIB; size *= 4) {
        void *block = double_it(new_block(size, 5), size);
        CHECK(block && holds_only(block, size, 5), "the plugin damaged %zu bytes", size);
        free(block);
        for (int way = 0; way < 4; way++) free(realloc(make(size, way), size + 50));
    }
    return ok();
}
