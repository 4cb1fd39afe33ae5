// MALLOC_CHECK_ and mtrace work, whether glibc's library for them is preloaded first or last.
#include <gnu/libc-version.h>
#include <mcheck.h>
#include <sys/prctl.h>

#include "case.h"

// Before glibc 2.34, libc itself does the work.
static int needs_library(void) { return strverscmp(gnu_get_libc_version(), "2.34") >= 0; }

static void overrun(void) {
    churn(NULL);
    volatile char *block = malloc(21);
    // glibc follows any other wrong value back into the block, where it may find the right one.
    block[21] = block[21] ? 0 : -1;
    prctl(PR_SET_DUMPABLE, 0);
    free((void *)block);
}

static void trace(void) {
    static char text[4096], expected[64];
    churn(NULL);
    mtrace();
    void *block = malloc(0x1234);
    MUST(malloc_usable_size(block) >= 0x1234);
    snprintf(expected, sizeof expected, " + %p 0x1234", block);
    free(block);
    muntrace();
    MUST(read(open(getenv("MALLOC_TRACE"), O_RDONLY), text, sizeof text - 1) >= 0);
    CHECK(strstr(text, expected), "the block is not in the trace: %s", text);
    int may_pass_through_shim = getenv("MISHIM_SESSION") || !needs_library();
    CHECK(may_pass_through_shim || !strstr(text, "libmishim"), "the wrong caller is named: %s", text);
}

static int status_with(char **arguments, const char *list, const char *name, const char *value) {
    if (fork() == 0) {
        MUST(setenv("LD_PRELOAD", list, 1) == 0 && setenv(name, value, 1) == 0);
        restart(arguments);
    }
    int status;
    MUST(wait(&status) > 0);
    return status;
}

int main(int argc, char **argv) {
    if (restarted()) return (getenv("MALLOC_TRACE") ? trace : overrun)(), 0;
    const char *library = needs_library() ? "libc_malloc_debug.so.0" : "";
    const char *others = getenv("LD_PRELOAD") ?: "";
    char list[8192], file[64];
    snprintf(file, sizeof file, "/proc/self/fd/%d", memfd_create("trace", 0));
    for (int way = 0; way < 3; way++) {
        snprintf(list, sizeof list, "%s %s", way ? others : library, way ? library : others);
        if (way == 2) setenv("MISHIM_HEAP", "system", 1);
        int status = status_with(argv, list, "MALLOC_CHECK_", "3");
        CHECK(WIFSIGNALED(status) && WTERMSIG(status) == SIGABRT, "an overrun went unnoticed with %s", list);
        CHECK(status_with(argv, list, "MALLOC_TRACE", file) == 0, "tracing failed with %s", list);
    }
    return ok();
}
