// A thread that does little keeps its calls short while two others fill and thin a 130 MiB cache.
#include "latency.h"

enum { COUNT = 1 << 18 };
static void *slots[COUNT];

static void replace(long i, void *block) { free(__atomic_exchange_n(slots + i, block, __ATOMIC_ACQ_REL)); }

static void *churn(void *number) {
    for (random_state += (long)number;;) {
        for (long i = 0; i < COUNT; i++) replace(i, filled(16 + next_random() % 1000));
        for (long turn = 0, i; turn < COUNT; turn++)
            if ((i = next_random() % COUNT) % 31) replace(i, NULL);
        for (long i = 0; i < COUNT; i++)
            if (i % 31) replace(i, NULL);
    }
    return NULL;
}

int main(void) {
    pthread_t thread;
    for (long i = 1; i <= 2; i++) pthread_create(&thread, NULL, churn, (void *)i);
    long stalls = 0;
    for (time_t end = time(NULL) + 5; time(NULL) < end; usleep(200)) {
        for (int i = 0; i < 40; i++) {
            double before = thread_cpu_ms();
            replace(next_random() % (COUNT / 31) * 31, malloc(16 + next_random() % 1000));
            stalls += thread_cpu_ms() - before > 2;
        }
    }
    _exit(print_figure(stalls));
}
