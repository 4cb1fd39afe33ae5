// fork, system and popen complete, and children can use the heap, while other threads are inside
// malloc_trim, mallinfo2 and malloc_info.
#include "case.h"

static void *report_for_ever(void *sink) {
    for (;; usleep(50)) {
        free_chain(new_chain(3000, 256 * KIB));
        malloc_trim(0);
        mallinfo2();
        malloc_info(0, sink);
    }
    return NULL;
}

static void child(void) {
    in_thread(churn, NULL);
    malloc_trim(0);
    mallinfo2();
}

int main(void) {
    alarm(TIME_LIMIT);
    warm_up();
    for (int i = 0; i < 2; i++) start_thread(report_for_ever, fopen("/dev/null", "w"));
    for (int round = 0; round < 40; round++) in_child(child);
    MUST(system("exit 0") == 0 && pclose(popen("exit 0", "r")) == 0);
    _exit(ok());
}
