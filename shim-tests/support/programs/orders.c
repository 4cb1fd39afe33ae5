// Known allocations from known places, for the tests of reports. Takes the number of orders.
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#define APART __attribute__((noinline))

void *volatile sink;

APART void *xmalloc(size_t size) { return sink = malloc(size); }

static inline __attribute__((always_inline)) void make_line(void) { sink = xmalloc(48); }

// Leaks 48 bytes.
APART void take_order(void) { make_line(); }

// Follows an exported function, and has no symbol once the program is stripped.
static APART void total_up(void) {
    free(sink = malloc(100));
    free(sink = malloc(100));
}

// Makes the peak.
APART void load_catalogue(void) {
    void *pages[16];
    for (int i = 0; i < 16; i++) pages[i] = xmalloc(65536);
    usleep(5000);
    for (int i = 0; i < 16; i++) free(pages[i]);
}

APART void print_invoices(void) {
    for (int i = 0; i < 10; i++) free(xmalloc(3000));
}

int main(int argc, char **argv) {
    int orders = argc > 1 ? atoi(argv[1]) : 1000;
    if (fork() == 0) {
        print_invoices();
        _exit(0);
    }
    wait(NULL);
    load_catalogue();
    for (int i = 0; i < orders; i++) {
        take_order();
        total_up();
    }
}
