// With more than 32 thread keys pthread_setspecific itself allocates, and that may be a thread's
// first allocation. Every value still reaches its destructor.
#include "case.h"

static pthread_key_t keys[200];
static int destroyed;

static void destroy(void *value) { destroyed++; }

static void *set_all(void *result) {
    for (size_t i = COUNT(keys); i--;) MUST(pthread_setspecific(keys[i], &keys[i]) == 0);
    churn(NULL);
    for (size_t i = 0; i < COUNT(keys); i++) MUST(pthread_getspecific(keys[i]) == &keys[i]);
    return result;
}

static void create_some(void) {
    for (size_t i = 0; i < 40; i++) MUST(pthread_key_create(&keys[i], destroy) == 0);
}
BEFORE_CONSTRUCTORS(create_some);

int main(void) {
    alarm(TIME_LIMIT);
    for (size_t i = 40; i < COUNT(keys); i++) {
        if (i == 50) warm_up();
        MUST(pthread_key_create(&keys[i], destroy) == 0);
    }
    for (int round = 0; round < 5; round++) in_thread(set_all, NULL);
    CHECK(destroyed == 5 * COUNT(keys), "%d of %zu values destroyed", destroyed, 5 * COUNT(keys));
    return ok();
}
