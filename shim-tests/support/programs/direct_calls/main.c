// Prints, for each caller in the library, what it returns and whether its code differs from the
// file's. Fails if any memory is both writable and executable.

#include <assert.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

void repoint(void);
int own_in_program(void) { return 70; }

static const char *const names[] = {
    "own",         "own_preloaded", "own_in_program", "tiny", "wrapper", "outside_preloaded",
    "new_version", "old_version",   "libc_ifunc",     "tail", "malloc",  "free",
    "own_ifunc",   "local_ifunc",   "absent",         "pointer", "data",
};

static int calls(const unsigned char *code, size_t size, const void *target) {
    for (size_t at = 0; target && at + 5 <= size; at++) {
        int32_t distance;
        memcpy(&distance, code + at + 1, sizeof distance);
        if (code[at] == 0xe8 && code + at + 5 + distance == target) return 1;
    }
    return 0;
}

static const char *state(const unsigned char *code, const char *callee) {
    Dl_info library;
    const ElfW(Sym) *symbol;
    unsigned char original[256];
    assert(dladdr1(code, &library, (void **)&symbol, RTLD_DL_SYMENT));
    size_t size = symbol->st_size;
    assert(size <= sizeof original);
    int file = open(library.dli_fname, O_RDONLY);
    assert(pread(file, original, size, symbol->st_value) == (ssize_t)size);
    close(file);
    if (memcmp(original, code, size) == 0) return "unchanged";
    return calls(code, size, dlsym(RTLD_DEFAULT, callee)) ? "direct" : "changed";
}

int main(void) {
    repoint();
    for (size_t index = 0; index < sizeof names / sizeof *names; index++) {
        char line[64];
        snprintf(line, sizeof line, "call_%s", names[index]);
        int (*caller)(void) = dlsym(RTLD_DEFAULT, line);
        printf("%s %d %s\n", names[index], caller(), state((void *)caller, names[index]));
    }
    FILE *maps = fopen("/proc/self/maps", "r");
    for (char line[4096]; fgets(line, sizeof line, maps);) assert(!strstr(line, " rwx"));
    return 0;
}
