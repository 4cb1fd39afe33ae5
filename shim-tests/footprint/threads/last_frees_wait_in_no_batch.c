// The main thread frees one block of each ended thread's in turn, so its last frees lie all over the
// heap. Each that waited in a batch would pin a huge page.
#include "footprint.h"

static size_t block_size;
static struct blocks made[128];
static sem_t turn;

static void *produce(void *number) {
    sem_wait(&turn);
    made[(long)number] = fill(5 * MIB, block_size);
    sem_post(&turn);
    return NULL;
}

static void job(size_t size) {
    block_size = size;
    sem_init(&turn, 0, 1);
    run_threads(COUNT(made), produce);
    await_being_alone();
    for (size_t block = 0; block < made[0].count; block++)
        for (size_t i = 0; i < COUNT(made); i++) free(made[i].at[block]);
    for (size_t i = 0; i < COUNT(made); i++) drop_table(made[i].at, made[i].count);
    // glibc often keeps much of this heap, which would make the promise too easy.
    char label[40];
    snprintf(label, sizeof label, "resident, size %zu", size);
    expect(label, resident_mib, 48);
}

int main(void) { return FOR_SIZES(job, 300, 1500); }
