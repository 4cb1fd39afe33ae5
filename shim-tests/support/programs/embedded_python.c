// Loads the libpython that it is given, and has it run the rest of the command line.
#include <dlfcn.h>

int main(int count, char **arguments) {
    void *python = dlopen(arguments[1], RTLD_NOW | RTLD_GLOBAL);
    if (!python) return 3;
    int (*run)(int, char **) = dlsym(python, "Py_BytesMain");
    return run(count - 2, arguments + 2);
}
