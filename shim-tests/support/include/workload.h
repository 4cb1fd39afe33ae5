// A little of everything, for cases in which a second allocator takes part.
#pragma once
#include "case.h"

static inline void churn_in_child(void) { churn(NULL); }

// Uses only malloc, calloc, realloc and free, and libc's own calls to them.
static inline void use_the_basics(void) {
    void *early = new_block(100, 3), *spare = strdup("early");
    in_thread(churn, churn(NULL));
    in_child(churn_in_child);
    size_t sizes[] = {5000, 40 * MIB, 100};
    for (size_t i = 0; i < COUNT(sizes); i++)
        MUST((early = realloc(early, sizes[i])) && holds_only(early, 100, 3));
    char *text;
    MUST(asprintf(&text, "%5000d", 1) == 5000);
    free(text);
    free(early);
    free(spare);
    free(calloc(33, MIB));
}

static inline void use_everything(void) {
    use_the_basics();
    for (size_t alignment = 32; alignment <= MIB; alignment *= 8) {
        void *blocks[3] = {memalign(alignment, 70), aligned_alloc(alignment, alignment)};
        MUST(posix_memalign(&blocks[2], alignment, 70) == 0);
        for (size_t i = 0; i < COUNT(blocks); i++) {
            MUST(blocks[i] && (uintptr_t)blocks[i] % alignment == 0);
            filled(blocks[i], malloc_usable_size(blocks[i]), 1);
            free(realloc(blocks[i], 200));
        }
    }
}

// Runs `work` twice in new processes: with the case's library preloaded first, and last.
static inline int with_second_preload(char **arguments, void (*work)(void)) {
    if (restarted()) {
        MUST(dlopen(arguments[1], RTLD_LAZY | RTLD_NOLOAD));
        alarm(TIME_LIMIT);
        work();
        return 0;
    }
    const char *others = getenv("LD_PRELOAD") ? getenv("LD_PRELOAD") : "";
    for (int first = 0; first < 2; first++) {
        char list[8192];
        snprintf(list, sizeof list, "%s %s", first ? arguments[1] : others, first ? others : arguments[1]);
        fprintf(stderr, "preloading %s\n", list);
        pid_t child = fork();
        if (child == 0) setenv("LD_PRELOAD", list, 1), restart(arguments);
        expect_success(child);
    }
    return ok();
}
