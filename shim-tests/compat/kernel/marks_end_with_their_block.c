// What a program asks of the kernel for a large block ends when that is freed, in a child too.
// glibc unmaps the block.
#include "case.h"

static char *buffer;
static size_t size = MIB;

static int has_flag(void *address, const char *flag) {
    char line[512];
    int is_inside = 0, is_found = 0;
    FILE *maps = fopen("/proc/self/smaps", "r");
    for (uintptr_t start, end; fgets(line, sizeof line, maps);)
        if (sscanf(line, "%lx-%lx ", &start, &end) == 2) is_inside = (uintptr_t)address - start < end - start;
        else if (is_inside && !strncmp(line, "VmFlags:", 8)) is_found = strstr(line, flag) != NULL;
    fclose(maps);
    return is_found;
}

static void free_and_allocate(void) { free(buffer), new_block(size, 1); }
static void read_buffer(void) { MUST(holds_only(buffer, size, 2)); }

int main(void) {
    enum { PROTECT = -1, LOCK = -2, SHARE = -3 };
    int marks[] = {MADV_DONTFORK, MADV_WIPEONFORK, MADV_DONTDUMP, PROTECT, LOCK, SHARE};
    size_t page = getpagesize();
    warm_up();
    // Each is longer than the last, or glibc would take it from its heap.
    for (size_t i = 0; i < COUNT(marks); i++, size += MIB) {
        buffer = filled(aligned_alloc(page, size), size, 1);
        if (marks[i] == PROTECT) MUST(mprotect(buffer, size, PROT_READ) == 0);
        else if (marks[i] == SHARE) mmap(buffer, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
        else if (marks[i] == LOCK) mlock(buffer + size / 2, page);
        else madvise(buffer, size, marks[i]);
        in_child(free_and_allocate);
        free(buffer);
        buffer = filled(aligned_alloc(page, size), size, 2);
        in_child(read_buffer);
        CHECK(!has_flag(buffer + size / 2, " dd") && !has_flag(buffer + size / 2, " lo"), "mark %zu stayed", i);
        free(buffer);
    }
    return ok();
}
