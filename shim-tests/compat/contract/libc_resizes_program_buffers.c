// libc resizes and frees buffers that the program allocated, early or late, and the reverse.
#include <argz.h>
#include <dirent.h>
#include <execinfo.h>
#include <search.h>

#include "case.h"

static char text[300000];

static int by_address(const void *a, const void *b) { return (a > b) - (a < b); }

static void hand_to_libc(char *line, char *list, char *key) {
    size_t capacity = 16, length = 16;
    FILE *input = fmemopen(text, sizeof text, "r");
    MUST(getline(&line, &capacity, input) == sizeof text && holds_only(line, sizeof text, 'x'));
    fclose(input);
    MUST(argz_append(&list, &length, text, sizeof text) == 0 && holds_only(list, 16, 0));
    void *tree = NULL;
    MUST(tsearch(key, &tree, by_address));
    tdestroy(tree, free);
    free(line);
    free(list);
}

static void take_from_libc(void) {
    char *written;
    size_t length;
    FILE *output = open_memstream(&written, &length);
    MUST(fwrite(text, sizeof text, 1, output) == 1 && fclose(output) == 0 && length == sizeof text);
    struct dirent **entries;
    int count = scandir("/", &entries, NULL, alphasort);
    while (count > 0) free(entries[--count]);
    void *frames[4];
    void *taken[] = {written, entries, realpath("/", NULL), getcwd(NULL, 0),
                     backtrace_symbols(frames, backtrace(frames, 4))};
    for (size_t i = 0; i < COUNT(taken); i++) free(realloc(taken[i], 5000));
}

int main(void) {
    memset(text, 'x', sizeof text);
    char *early[] = {malloc(16), calloc(16, 1), malloc(16)};
    warm_up();
    hand_to_libc(early[0], early[1], early[2]);
    hand_to_libc(malloc(16), calloc(16, 1), malloc(16));
    take_from_libc();
    return ok();
}
