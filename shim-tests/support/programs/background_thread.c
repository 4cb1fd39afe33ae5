// background_thread [threads]: thins out a heap, and then makes no call. Prints whether a thread of the
// shim's was there, whether that had a filter, whether memory fell, and whether the thread ended.
#include <dirent.h>

#include "footprint.h"

static void job(void) {}

// Copies the status of the shim's thread, without allocating.
static int find_thread(char *status, size_t size) {
    char entries[4096], path[300];
    int tasks = open("/proc/self/task", O_RDONLY), is_found = 0;
    for (ssize_t at = 0, length = getdents64(tasks, entries, sizeof entries); at < length && !is_found;) {
        struct dirent64 *entry = (void *)(entries + at);
        at += entry->d_reclen;
        snprintf(path, sizeof path, "%s/status", entry->d_name);
        int file = openat(tasks, path, O_RDONLY);
        is_found = read(file, memset(status, 0, size), size - 1) > 0 && strstr(status, "\tmishim-memory\n");
        close(file);
    }
    close(tasks);
    return is_found;
}

int main(int count, char **arguments) {
    char status[4096];
    if (count > 1) park_threads(1, job);
    release(shuffled(fill(128 * MIB, 1000)), 40);
    int was_there = 0;
    for (int left = 10; left-- && !was_there; usleep(20000)) was_there = find_thread(status, sizeof status);
    int has_filter = was_there && find_thread(status, sizeof status) && strstr(status, "Seccomp:\t2");
    for (int left = 300; left-- && find_thread(status, sizeof status);) usleep(100000);
    dprintf(1, "%s%s, memory %s%s\n", was_there ? "a thread" : "no thread", has_filter ? " with a filter" : "",
            resident_mib() < 64 ? "fell" : "stayed", find_thread(status, sizeof status) ? ", still running" : "");
    expect_mimalloc();
    return failures;
}
