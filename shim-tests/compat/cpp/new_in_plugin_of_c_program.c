// A C program loads a C++ plugin, and the C++ runtime with it; new still fails as it should.
#include "case.h"

static const char *path;
static int flags;

static void use_plugin(void) {
    warm_up();
    void (*exercise)(void) = dlsym(load(path, flags), "exercise");
    exercise();
}

int main(int argc, char **argv) {
    int ways[] = {RTLD_LOCAL, RTLD_GLOBAL, RTLD_DEEPBIND};
    path = argv[1];
    for (size_t i = 0; i < COUNT(ways); i++) flags = ways[i], in_child(use_plugin);
    return ok();
}
