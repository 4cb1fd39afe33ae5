// Mixes blocks or threads of different habits, and counts the page faults of each. The argument
// names a scenario, all of which expect huge pages.
#include <semaphore.h>

#include "case.h"

static long own_faults(void) {
    struct rusage usage;
    MUST(getrusage(RUSAGE_THREAD, &usage) == 0);
    return usage.ru_minflt;
}

static long faults_of_filling(size_t size, size_t total) {
    long before = own_faults();
    for (size_t done = 0; done < total; done += size) memset(malloc(size), 1, size);
    return own_faults() - before;
}

// Its first and last 2 MiB may be on small pages.
static void expect_long_block_on_huge_pages(void) {
    long faults = faults_of_filling(10 * MIB, 10 * MIB);
    CHECK(faults < 1100, "%ld faults", faults);
}

static void long_among_sparse(void) {
    for (int i = 0; i < 40; i++) *(char *)malloc(256 * KIB) = 1;
    expect_long_block_on_huge_pages();
    long before = resident_mib();
    for (int i = 0; i < 200; i++) *(char *)malloc(MIB) = 1;
    for (int i = 0; i < 50; i++) *(char *)malloc(3 * MIB) = 1;
    // The filled block has made long ones look dense, and half of the promise's slack pays for that guess.
    CHECK(resident_mib() - before <= 32, "%ld MiB more", resident_mib() - before);
}

static void long_after_mapped(void) {
    faults_of_filling(48 * MIB, 48 * MIB);
    expect_long_block_on_huge_pages();
}

static void long_after_half_filled(void) {
    memset(malloc(768 * MIB), 1, 40 * MIB);
    long faults = faults_of_filling(20 * MIB, 20 * MIB);
    CHECK(faults < 1100, "%ld faults", faults);
}

// Each has a neighbour in its huge page, which would have to be split.
static void gaps_in_reserve(void) {
    void *blocks[6];
    faults_of_filling(512, 40 * MIB);
    for (size_t i = 0; i < COUNT(blocks); i++) blocks[i] = new_block(3 * MIB / 2, 1), new_block(MIB / 4, 1);
    for (size_t i = 0; i < COUNT(blocks); i++) free(blocks[i]);
    long faults = faults_of_filling(3 * MIB / 2, 9 * MIB);
    CHECK(faults < 100, "%ld faults", faults);
}

// A page that is read while absent faults again at the next write.
static void *copy_and_reuse(void *unused) {
    enum { BLOCKS = 200, BYTES = 64 * KIB, PAGES = BLOCKS * BYTES / 4096 };
    char *blocks[BLOCKS];
    for (int i = 0; i < BLOCKS; i++) *(blocks[i] = malloc(BYTES)) = 1, *(char *)malloc(BYTES) = 1;
    for (int i = 0; i < BLOCKS; i++) MUST(*(char *)realloc(blocks[i], 7 * BYTES) == 1);
    long faults = faults_of_filling(BYTES, BLOCKS * BYTES / 2);
    CHECK(faults < PAGES / 8, "%ld faults", faults);
    return unused;
}

static void copies_among_threads(void) { in_thread(copy_and_reuse, NULL); }

enum { TURNS = 64, BLOCK = 512 };
static sem_t major_turn, minor_turn;

static void *take_most(void *faults) {
    for (int turn = 0; turn < TURNS; turn++) {
        sem_wait(&major_turn);
        *(long *)faults += faults_of_filling(BLOCK, MIB);
        sem_post(&minor_turn);
    }
    // It stays, as a thread that has fallen idle.
    pause();
    return NULL;
}

// A thread that stays off new huge pages takes a fault for each small page of its own.
static void minor_thread(void) {
    long major = 0, minor = 0;
    pthread_t thread;
    MUST(sem_init(&major_turn, 0, 1) == 0 && sem_init(&minor_turn, 0, 0) == 0);
    MUST(pthread_create(&thread, NULL, take_most, &major) == 0);
    for (int turn = 0; turn < TURNS; turn++) {
        sem_wait(&minor_turn);
        minor += faults_of_filling(BLOCK, 64 * KIB);
        sem_post(&major_turn);
    }
    CHECK(major < 1024 && minor >= TURNS * 16 * 3 / 4, "%ld and %ld faults", major, minor);
    // Once it is the one that takes most, it gets them.
    minor = faults_of_filling(BLOCK, TURNS * MIB);
    CHECK(minor < 1024, "%ld faults", minor);
}

static void *take_a_little(void *faults) {
    *(long *)faults += faults_of_filling(BLOCK, MIB);
    return NULL;
}

// None of them has had the time to fall behind the first thread.
static void brief_threads(void) {
    long faults = 0;
    faults_of_filling(BLOCK, 16 * MIB);
    for (int i = 0; i < 32; i++) in_thread(take_a_little, &faults);
    CHECK(faults < 1024, "%ld faults", faults);
}

int main(int count, char **arguments) {
    MUST(count == 2);
    SCENARIO(long_among_sparse);
    SCENARIO(long_after_mapped);
    SCENARIO(long_after_half_filled);
    SCENARIO(gaps_in_reserve);
    SCENARIO(copies_among_threads);
    SCENARIO(minor_thread);
    SCENARIO(brief_threads);
    fail("no such scenario");
}
