// Linked with -z initfirst and loaded after the shim, this takes the shim's place as the first to
// start. With THREAD it leaves a thread running.

#include <assert.h>
#include <pthread.h>
#include <unistd.h>

#ifdef THREAD
static void *idle(void *unused) {
    for (;;) pause();
    return unused;
}

__attribute__((constructor)) static void start(void) {
    pthread_t thread;
    assert(pthread_create(&thread, NULL, idle, NULL) == 0);
}
#endif
