// As much of a PostgreSQL server as pg-json looks at, for the cases that no real one offers.

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifndef VERSION
#define VERSION "15.4"
#endif

typedef struct {
    char *data;
    int len, capacity, cursor;
} StringInfo;

__attribute__((noinline)) void enlargeStringInfo(StringInfo *string, int needed) {
    while (string->len + needed >= string->capacity) string->capacity *= 2;
    string->data = realloc(string->data, string->capacity);
}

__attribute__((noinline)) void appendBinaryStringInfo(StringInfo *string, const char *bytes, int len) {
    enlargeStringInfo(string, len);
    memcpy(string->data + string->len, bytes, len);
    string->data[string->len += len] = 0;
}

#ifdef ESCAPE_BODY
void escape_json(StringInfo *string, const char *text);
__asm__(".text\n.globl escape_json\n.type escape_json, @function\nescape_json:\n" ESCAPE_BODY
        "\n.size escape_json, . - escape_json\n");
#else
// Unlike the real one it escapes nothing, so the output shows whose routine ran.
__attribute__((noinline)) void escape_json(StringInfo *string, const char *text) {
    appendBinaryStringInfo(string, text, strlen(text));
}
#endif

int main(int argc, char **argv) {
    if (argc > 1 && strcmp(argv[1], "--version") == 0) return !puts("postgres (PostgreSQL) " VERSION);
    StringInfo string = {calloc(1, 4), 0, 4, 0};
    escape_json(&string, "a\tb");
    printf("<%s>\n", string.data);
    return 0;
}
