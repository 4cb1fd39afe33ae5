// Makes a known set of calls and nothing else, then ends in the way that its first argument names.
// The set: 1,000 allocations of 100 bytes, 10 of 5,000, one reallocation to 7,000, and 600 frees.
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static pthread_barrier_t all_started;

static void *the_set(void *unused) {
    void *small[1000], *large = NULL;
    for (int i = 0; i < 1000; i++) small[i] = malloc(100);
    for (int i = 0; i < 10; i++) large = calloc(50, 100);
    if (!realloc(large, 7000)) abort();
    for (int i = 0; i < 600; i++) free(small[i]);
    free(NULL);
    return unused;
}

static void *hold_a_block(void *unused) {
    void *block = malloc(100);
    pthread_barrier_wait(&all_started);
    free(block);
    return unused;
}

static void in_threads(int count, int at_once, void *(*work)(void *)) {
    static pthread_t threads[5000];
    pthread_attr_t small_stack;
    pthread_attr_init(&small_stack);
    pthread_attr_setstacksize(&small_stack, 256 << 10);
    pthread_barrier_init(&all_started, NULL, at_once);
    for (int done = 0; done < count; done += at_once) {
        for (int i = 0; i < at_once; i++)
            if (pthread_create(&threads[i], &small_stack, work, NULL)) abort();
        for (int i = 0; i < at_once; i++) pthread_join(threads[i], NULL);
    }
}

int main(int argc, char **argv) {
    const char *ending = argv[1];
    int count = argc > 2 ? atoi(argv[2]) : 0;
    the_set(NULL);
    if (!strcmp(ending, "_exit")) _exit(0);
    if (!strcmp(ending, "kill")) raise(SIGKILL);
    if (!strcmp(ending, "exec")) execl(argv[0], argv[0], "return", NULL);
    if (!strcmp(ending, "drop-and-exec") && (setgid(65534) || setuid(65534))) abort();
    if (!strcmp(ending, "drop-and-exec")) execl("/bin/ls", "ls", "/", NULL);
    if (!strcmp(ending, "threads")) in_threads(count, 4, the_set);
    if (!strcmp(ending, "threads-at-once")) in_threads(count, count, hold_a_block);
    if (!strcmp(ending, "thread-churn")) in_threads(count, 1, hold_a_block);
    if (!strcmp(ending, "spike")) free(malloc(10 << 20));
    for (int i = 0; !strcmp(ending, "forks") && i < count; i++) {
        if (fork() == 0) count == 1 ? exit(the_set(NULL) != NULL) : _exit(0);
        wait(NULL);
    }
}
