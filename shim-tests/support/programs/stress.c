// Plays a script of allocator calls on several threads, and prints what each call returned.
//
// Each line is "PHASE THREAD SLOT CALL FIRST SECOND", where the last two are the call's numeric
// arguments. A slot holds one block, and within a phase belongs to one thread. Each block is
// filled with a pattern, which is checked before the block is resized or freed.
#include <errno.h>
#include <malloc.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

void *__libc_malloc(size_t), *__libc_calloc(size_t, size_t), *__libc_realloc(void *, size_t);
void *__libc_memalign(size_t, size_t), *__libc_valloc(size_t), *__libc_pvalloc(size_t);
void __libc_free(void *);

enum { THREADS = 4, PHASES = 6, SLOTS = 256, MOST_STEPS = 1 << 14, ERRNO_BEFORE = EDOM };

static struct step {
    int phase, thread, slot, error;
    char call[24];
    size_t first, second, usable;
    void *result;
} steps[MOST_STEPS];
static int step_count, current_phase;

static struct slot {
    unsigned char *block;
    size_t usable;
    int pattern;
} slots[SLOTS];

static pthread_barrier_t between_phases;

// Every byte near the start, and then ever fewer, so that large blocks stay cheap.
static size_t next_probe(size_t at) { return at + 1 + (at < 512 ? 0 : at / 16); }

static void fill(struct slot *slot) {
    slot->block[slot->usable - 1] = 0xff;
    for (size_t at = 0; at < slot->usable; at = next_probe(at)) slot->block[at] = at * slot->pattern | 1;
}

static void verify(const struct step *step, const unsigned char *block, size_t length, int pattern) {
    for (size_t at = 0; at < length; at = next_probe(at)) {
        if (block[at] == (unsigned char)(pattern ? at * pattern | 1 : 0)) continue;
        fprintf(stderr, "step %td, %s: byte %zu is wrong\n", step - steps, step->call, at);
        _exit(1);
    }
}

#define IS(name) (strcmp(step->call, #name) == 0)

static void *call(const struct step *step, void *old) {
    size_t first = step->first, second = step->second;
    void *block = NULL;
    if IS(malloc) return malloc(second);
    if IS(__libc_malloc) return __libc_malloc(second);
    if IS(calloc) return calloc(first, second);
    if IS(__libc_calloc) return __libc_calloc(first, second);
    if IS(memalign) return memalign(first, second);
    if IS(__libc_memalign) return __libc_memalign(first, second);
    if IS(aligned_alloc) return aligned_alloc(first, second);
    if IS(posix_memalign) return errno = posix_memalign(&block, first, second) ?: errno, block;
    if IS(valloc) return valloc(second);
    if IS(__libc_valloc) return __libc_valloc(second);
    if IS(pvalloc) return pvalloc(second);
    if IS(__libc_pvalloc) return __libc_pvalloc(second);
    if IS(realloc) return realloc(old, second);
    if IS(__libc_realloc) return __libc_realloc(old, second);
    if IS(reallocarray) return reallocarray(old, first, second);
    if IS(free) return free(old), NULL;
    if IS(__libc_free) return __libc_free(old), NULL;
    abort();
}

static int act_on_whole_heap(const struct step *step) {
    if IS(malloc_trim) return malloc_trim(0), 1;
    if IS(mallinfo2) return mallinfo2(), 1;
    if IS(mallopt) return mallopt(M_TOP_PAD, step->second % 100000), 1;
    if IS(malloc_stats) return malloc_stats(), 1;
    if IS(malloc_info) return malloc_info(0, stderr), 1;
    return 0;
}

static void play(struct step *step) {
    if (act_on_whole_heap(step)) return;
    struct slot *slot = &slots[step->slot];
    verify(step, slot->block, slot->usable, slot->pattern);
    errno = ERRNO_BEFORE;
    step->result = call(step, slot->block);
    step->error = errno == ERRNO_BEFORE ? 0 : errno;
    if (!step->result && step->error) return;
    step->usable = malloc_usable_size(step->result);
    size_t asked = IS(reallocarray) || strstr(step->call, "calloc") ? step->first * step->second : step->second;
    if (step->result) verify(step, step->result, slot->usable < asked ? slot->usable : asked, slot->pattern);
    if (strstr(step->call, "calloc")) verify(step, step->result, asked, 0);
    *slot = (struct slot){step->result, step->usable, 2 * (step - steps) + 3};
    if (slot->usable) fill(slot);
}

static void *play_phase(void *thread) {
    for (struct step *step = steps; step < steps + step_count; step++)
        if (step->phase == current_phase && step->thread == (long)thread) play(step);
    return NULL;
}

// The last thread hands each phase to a new one, so that threads also come and go.
static void *play_all(void *thread) {
    for (int phase = -1; phase < PHASES; phase++) {
        if (pthread_barrier_wait(&between_phases)) current_phase = phase;
        pthread_barrier_wait(&between_phases);
        pthread_t passing;
        if ((long)thread < THREADS - 1) play_phase(thread);
        else if (pthread_create(&passing, NULL, play_phase, thread) || pthread_join(passing, NULL)) abort();
    }
    return NULL;
}

int main(void) {
    // With buffers of our own, stdio allocates nothing.
    static char input[BUFSIZ], output[BUFSIZ];
    setbuf(stdin, input);
    setbuf(stdout, output);
    for (struct step *step = steps; step < steps + MOST_STEPS; step++, step_count++)
        if (scanf("%d %d %d %23s %zu %zu", &step->phase, &step->thread, &step->slot, step->call,
                  &step->first, &step->second) != 6) break;
    pthread_t threads[THREADS];
    pthread_barrier_init(&between_phases, NULL, THREADS);
    for (long i = 1; i < THREADS; i++) pthread_create(&threads[i], NULL, play_all, (void *)i);
    play_all(0);
    for (int i = 1; i < THREADS; i++) pthread_join(threads[i], NULL);
    for (int i = 0; i < SLOTS; i++) verify(steps, slots[i].block, slots[i].usable, slots[i].pattern);
    for (struct step *step = steps; step < steps + step_count; step++)
        printf("%zu %zu %d\n", (size_t)step->result, step->usable, step->error);
}
