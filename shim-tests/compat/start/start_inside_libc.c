// mimalloc may start in an allocation that libc makes while it holds one of its own locks.
#include "case.h"

static char text[2 * MIB];
static const char *plugin;

static void nothing(void) {}

static void in_atexit(void) {
    for (int i = 0; i < 100000; i++) atexit(nothing);
}

static void in_atfork(void) {
    for (int i = 0; i < 60000; i++) pthread_atfork(nothing, NULL, NULL);
}

static void in_setenv(void) { MUST(setenv("LONG", text, 1) == 0); }

static void in_stdio(void) {
    char *line = NULL;
    size_t capacity;
    MUST(getline(&line, &capacity, fmemopen(text, sizeof text, "r")) > 0);
}

static void in_thread_local_setup(void) {
    char *(*storage)(void) = dlsym(load(plugin, 0), "storage");
    storage()[0] = 1;
}

static void (*cross)(void);

static void start_there(void) {
    expect_not_started();
    cross();
    expect_started();
    in_thread(churn, NULL);
    in_child(warm_up);
    exit(0);
}

int main(int argc, char **argv) {
    void (*places[])(void) = {in_atexit, in_atfork, in_setenv, in_stdio, in_thread_local_setup};
    plugin = argv[1];
    memset(text, 'x', sizeof text - 1);
    for (size_t i = 0; i < COUNT(places); i++) cross = places[i], in_child(start_there);
    return ok();
}
