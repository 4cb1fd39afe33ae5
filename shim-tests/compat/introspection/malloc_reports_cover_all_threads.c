// The totals that malloc_stats and malloc_info print include the blocks of every thread.
#include "idle_threads.h"

static size_t last_number_after(FILE *report, const char *label) {
    static char text[1 << 18];
    fflush(report);
    ssize_t length = pread(fileno(report), text, sizeof text - 1, 0);
    text[length > 0 ? length : 0] = 0;
    char *last = NULL;
    for (char *found = text; (found = strstr(found, label)); found++) last = found;
    CHECK(last, "the report lacks %s", label);
    return strtoul(strpbrk(last, "0123456789"), NULL, 10);
}

int main(void) {
    warm_up();
    start_holders();
    FILE *stats = tmpfile(), *info = tmpfile();
    MUST(stats && info && dup2(fileno(stats), 2) == 2);
    malloc_stats();
    expect_about(HELD_MIB, 0, last_number_after(stats, "in use bytes"), "malloc_stats");
    MUST(last_number_after(stats, "system bytes") >= HELD_MIB * MIB);
    MUST(malloc_info(1, info) != 0 && malloc_info(0, info) == 0);
    size_t from_system = last_number_after(info, "<system type=\"current\"");
    CHECK(from_system >= HELD_MIB * MIB && from_system <= 2 * HELD_MIB * MIB,
          "malloc_info: %zu MiB from the system for %d", from_system / MIB, HELD_MIB);
    return ok();
}
