// Allocation keeps working through exit: in atexit handlers, in a library destructor, in
// threads that are still running, and in a thread started by that destructor.
#include "case.h"

enum { THREADS = 3 };

void keep_until_unload(char *block);

static sem_t running;

static void *keep_allocating(void *result) {
    for (size_t i = 0;; i++) {
        free(memset(malloc(16 + i % 9000), 1, 16));
        if (i == 9000) sem_post(&running);
    }
    return result;
}

static void handler(void) { free(realloc(strdup("late"), 1 << 20)); }

int main(void) {
    alarm(TIME_LIMIT);
    keep_until_unload(strdup("from main"));
    atexit(handler);
    sem_init(&running, 0, 0);
    for (int i = 0; i < THREADS; i++) start_thread(keep_allocating, NULL);
    for (int i = 0; i < THREADS; i++) sem_wait(&running);
}
