// A program without threads loads a plugin that starts many. Before glibc 2.34, libpthread arrives
// only then, and the shim must still learn of each thread's end.
#include "case.h"

#ifdef PLUGIN
static void *work(void *result) {
    expect_started();
    for (size_t size = 16; size <= 8 * KIB; size *= 2) free_chain(new_chain(size, 32 * KIB));
    return result;
}

void run_threads(int keys) {
    pthread_key_t key;
    while (keys--) MUST(pthread_key_create(&key, NULL) == 0);
    for (int i = 0; i < 1000; i++) in_thread(work, NULL);
}
#else
int main(int count, char **arguments) {
    warm_up();
    CHECK(!dlopen("libpthread.so.0", RTLD_NOW | RTLD_NOLOAD), "libpthread is loaded already");
    void (*run_threads)(int) = dlsym(load(arguments[1], 0), "run_threads");
    run_threads(atoi(arguments[2]));
    CHECK(resident_mib() < 32, "%ld MiB are resident", resident_mib());
    return ok();
}
#endif
