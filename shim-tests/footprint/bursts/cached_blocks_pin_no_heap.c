// Pages of a few rare sizes lie all over a large heap. A lone thread frees one block in each, which it
// keeps for its next requests, and then the others. The heap follows: freed by that thread, or by a new
// one while it sleeps. Each kept block would pin a huge page.
#include "footprint.h"

enum { SIZES = 4, PAGES = 24, PAGE = 64 << 10, BULK = 1000 };
static struct blocks bulk[PAGES][SIZES];

static void *free_bulk(void *unused) {
    for (int page = 0; page < PAGES; page++)
        for (int i = 0; i < SIZES; i++) release(bulk[page][i], 0);
    return unused;
}

static void fill_and_free_rare_sizes(void) {
    static struct blocks rare[PAGES][SIZES];
    for (int page = 0; page < PAGES; page++)
        for (int i = 0; i < SIZES; i++)
            rare[page][i] = fill(PAGE, 32 << i), bulk[page][i] = fill(HUGE_PAGE, BULK);
    for (int page = 0; page < PAGES; page++)
        for (int i = 0; i < SIZES; i++) free(rare[page][i].at[0]), rare[page][i].at[0] = NULL;
    for (int page = 0; page < PAGES; page++)
        for (int i = 0; i < SIZES; i++) release(rare[page][i], 0);
}

int main(void) {
    fill_and_free_rare_sizes();
    free_bulk(NULL);
    expect("alone", resident_mib, 48);
    fill_and_free_rare_sizes();
    run_threads(1, free_bulk);
    // The refill has earned a reserve, which may stay.
    return resident_at_most(80);
}
