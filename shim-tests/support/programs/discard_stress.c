// discard_stress SEED [OPTION]...: a heap of 128 MiB drops to few survivors and fills again, and
// every block's contents are checked. Under the shim, each drop must also lower resident memory and
// empty kernel pages beside surviving blocks. Options:
//   threads   four workers, and a thread that keeps resizing and replacing blocks of its own
//   cross     each worker frees the blocks of another
//   exit      workers exit after each step
//   fork      a child, forked while the workers run, checks, drops and refills the heap
//   mlock     some pages are locked, and stay so after their blocks are freed
//   mlockall  all memory is locked for the second round
//   trim      another thread keeps calling malloc_trim
//   seccomp   a filter allows only the system calls of glibc's malloc
#include <stdatomic.h>

#include "filter.h"

enum { ROUNDS = 3, SURVIVOR_SPACING = 40, OCTAVES = 11, SLOTS = 200000, SMALL = 4096 };
// Larger kernel pages leave fewer holes, so it takes a larger heap to outweigh what is kept back.
#define HEAP ((getpagesize() > 4096 ? 192 : 128) * MIB)

// `block` is set last and cleared first, so that a forked child finds only whole entries.
struct slot {
    unsigned char *_Atomic block;
    size_t size;
    unsigned char byte;
};

// One table drops while the other fills, so that discarding and allocating overlap.
static struct slot tables[2][SLOTS], resized[512];
static char **options;
static long workers = 1;
static uint64_t seed;
static atomic_int stopping;
static atomic_size_t frees;
static int statm, has_cross;

static int has(const char *option) {
    for (char **given = options; *given; given++)
        if (!strcmp(*given, option)) return 1;
    return 0;
}

static uint64_t next_random(uint64_t *state) {
    uint64_t mixed = *state += 0x9e3779b97f4a7c15u;
    mixed = (mixed ^ mixed >> 30) * 0xbf58476d1ce4e5b9u;
    mixed = (mixed ^ mixed >> 27) * 0x94d049bb133111ebu;
    return mixed ^ mixed >> 31;
}

// From 128 bytes to 256 KiB with about as many bytes in each octave, and a few tiny blocks.
static size_t random_size(uint64_t *state) {
    uint64_t bits = next_random(state);
    if (bits >> 60 == 0) return 1 + bits % 128;
    size_t low = (size_t)128 << __builtin_ctzll(bits | 1 << (OCTAVES - 1));
    return low + (bits >> 16) % low;
}

static void check(struct slot *slot) {
    CHECK(holds_only(slot->block, slot->size, slot->byte), "%zu bytes at %p were damaged", slot->size,
          slot->block);
}

static void publish(struct slot *slot, void *block, size_t size, uint64_t *state) {
    CHECK(block && malloc_usable_size(block) >= size, "no block of %zu bytes", size);
    slot->size = next_random(state) % 4 ? size : malloc_usable_size(block);
    slot->byte = 1 + next_random(state) % 255;
    slot->block = memset(block, slot->byte, slot->size);
}

static void allocate(struct slot *slot, uint64_t *state) {
    size_t size = random_size(state);
    uint64_t way = next_random(state) % 16;
    void *block = way < 4 ? calloc(1, size) : way == 4 ? memalign(32 << size % 4, size) : malloc(size);
    CHECK(way >= 4 || (block && holds_only(block, size, 0)), "calloc of %zu bytes was not zero", size);
    publish(slot, block, size, state);
}

static void resize(struct slot *slot, uint64_t *state) {
    size_t size = random_size(state);
    void *block = realloc(atomic_exchange(&slot->block, NULL), size);
    CHECK(block && holds_only(block, size < slot->size ? size : slot->size, slot->byte),
          "realloc from %zu to %zu bytes lost the contents", slot->size, size);
    publish(slot, block, size, state);
}

// The steps. Each worker has a share of each table.

#define FOR_SHARE(slot, table, worker) \
    for (struct slot *slot = table + SLOTS / workers * (worker); slot < table + SLOTS / workers * ((worker) + 1); slot++)

static void fill(struct slot *table, long worker, uint64_t *state) {
    size_t bytes = 0;
    FOR_SHARE(slot, table, worker) {
        if (slot->block) check(slot);
        if (slot->block && next_random(state) % 4 == 0) resize(slot, state);
        if (!slot->block && bytes < HEAP / workers) allocate(slot, state);
        bytes += slot->block ? slot->size : 0;
    }
}

static void drop(struct slot *table, long worker, uint64_t *state) {
    // In two passes, so that frees also reach pages that already have holes.
    for (int kept = 8; kept; kept = kept == 8 ? SURVIVOR_SPACING / 8 : 0)
        FOR_SHARE(slot, table, (worker + has_cross) % workers) {
            if (!slot->block) continue;
            check(slot);
            if (next_random(state) % kept) free(atomic_exchange(&slot->block, NULL)), frees++;
        }
}

static void fill_first(long worker, uint64_t *state) { fill(tables[0], worker, state); }
static void drop_second(long worker, uint64_t *state) { drop(tables[1], worker, state); }

static void swap_tables(long worker, uint64_t *state) {
    if (worker % 2) fill(tables[1], worker, state);
    drop(tables[0], worker, state);
    if (worker % 2 == 0) fill(tables[1], worker, state);
}

// Running a step in every worker

static void (*step)(long, uint64_t *);
static pthread_barrier_t turn;
static pthread_t threads[4];

static void *take_step(void *worker) {
    uint64_t state = seed + ((uint64_t)worker << 32);
    step((long)worker, &state);
    return NULL;
}

static void *take_every_step(void *worker) {
    for (;;) pthread_barrier_wait(&turn), take_step(worker), pthread_barrier_wait(&turn);
    return NULL;
}

static void run(void (*next)(long, uint64_t *), void (*meanwhile)(void)) {
    step = next;
    seed = next_random(&seed);
    if (workers == 1) take_step(0);
    else if (!has("exit")) pthread_barrier_wait(&turn);
    else for (long i = 0; i < workers; i++) threads[i] = start_thread(take_step, (void *)i);
    if (meanwhile) meanwhile();
    if (workers == 1) return;
    if (!has("exit")) pthread_barrier_wait(&turn);
    else for (long i = 0; i < workers; i++) join(threads[i]);
}

// What goes on beside the workers

static void *keep_resizing(void *start) {
    for (uint64_t state = (uint64_t)start, calls = 0; !stopping; calls++) {
        struct slot *slot = &resized[next_random(&state) % COUNT(resized)];
        if (!slot->block) allocate(slot, &state);
        else if (check(slot), calls % 2) resize(slot, &state);
        else free(atomic_exchange(&slot->block, NULL));
        if (calls % 200 == 0) usleep(200);
    }
    return NULL;
}

static void *keep_trimming(void *result) {
    while (!stopping) malloc_trim(0), usleep(20000);
    return result;
}

static void check_all(void) {
    for (int table = 0; table < 2; table++)
        for (struct slot *slot = tables[table]; slot < tables[table] + SLOTS; slot++)
            if (slot->block) check(slot);
}

static void carry_on_alone(void) {
    workers = 1;
    run(swap_tables, NULL);
    run(drop_second, NULL);
    run(fill_first, NULL);
    check_all();
}

static void fork_midway(void) {
    while (frees < 30000) sched_yield();
    in_child(carry_on_alone);
}

static void lock_some_pages(void) {
    size_t page = getpagesize();
    for (struct slot *slot = tables[0]; slot < tables[0] + SLOTS; slot += 1500)
        if (slot->block) MUST(mlock((void *)((uintptr_t)slot->block & -page), page) == 0);
}

static void install_filter(void) {
    struct sock_filter rules[] = {
        LOAD(nr), ALLOW(mincore), ALLOW(pread64), ALLOW(clock_nanosleep), THREAD_CALLS, ONLY_MEMORY_CALLS};
    install(FILTER(rules));
}

// The proof that memory was discarded

static long resident_pages(void) {
    char text[128] = {0};
    MUST(pread(statm, text, sizeof text - 1, 0) > 0);
    return atol(strchr(text, ' '));
}

// Of the kernel pages that share an aligned 64 KiB with a small block, the percentage not resident.
// A page of mimalloc's covers all 64 KiB, so freeing whole pages of mimalloc's cannot raise it.
static long percent_absent_beside_blocks(void) {
    long absent = 0, all = 0, pages = 64 * KIB / getpagesize();
    for (struct slot *slot = tables[1]; slot < tables[1] + SLOTS && all < 20000; slot++) {
        unsigned char resident[16];
        if (!slot->block || slot->size < 512 || slot->size > SMALL) continue;
        if (mincore((void *)((uintptr_t)slot->block & -(64 * KIB)), 64 * KIB, resident)) continue;
        for (int i = 0; i < pages; i++, all++) absent += !(resident[i] & 1);
    }
    MUST(all > 0);
    return 100 * absent / all;
}

// With no background thread, the gaps between blocks go back during later calls.
static void wait_a_little(void) {
    for (int i = 0; i < 20; i++, usleep(5000))
        if (workers == 1) free(new_block(100, 1));
}

static void drop_and_expect_a_fall(int round) {
    long full = resident_pages(), absent_before = percent_absent_beside_blocks();
    run(drop_second, NULL);
    long left = 0, absent = 0;
    // Three seconds, and more for a busy machine.
    for (int waits = 0; waits < 70; waits++, wait_a_little()) {
        left = 100 * resident_pages() / full, absent = percent_absent_beside_blocks();
        if (!window_end || (left <= 70 && absent >= absent_before + 25)) return;
    }
    fail("round %d: %ld%% still resident; pages absent beside blocks went from %ld%% to %ld%%", round, left,
         absent_before, absent);
}

int main(int count, char **arguments) {
    seed = atol(arguments[1]), options = arguments + 2;
    has_cross = has("cross");
    MUST((statm = open("/proc/self/statm", O_RDONLY)) >= 0);
    warm_up();
    pthread_t helpers[2];
    int helper_count = 0;
    if (has("threads")) {
        workers = COUNT(threads);
        pthread_barrier_init(&turn, NULL, workers + 1);
        for (long i = 0; i < workers && !has("exit"); i++) start_thread(take_every_step, (void *)i);
        helpers[helper_count++] = start_thread(keep_resizing, (void *)~seed);
    }
    if (has("trim")) helpers[helper_count++] = start_thread(keep_trimming, NULL);
    if (has("seccomp")) install_filter();

    for (int round = 0; round < ROUNDS; round++) {
        int locks_all = has("mlockall") && round == 1;
        if (locks_all) MUST(mlockall(MCL_CURRENT | MCL_FUTURE) == 0);
        run(fill_first, NULL);
        if (has("mlock")) lock_some_pages();
        frees = 0;
        run(swap_tables, has("fork") && round == 1 ? fork_midway : NULL);
        // After mlockall, new blocks are glibc's, and it keeps what they leave.
        if (has("mlockall") && round > 0) run(drop_second, NULL);
        else drop_and_expect_a_fall(round);
        check_all();
        if (locks_all) MUST(munlockall() == 0);
    }
    stopping = 1;
    while (helper_count) join(helpers[--helper_count]);
    return ok();
}
