// Maps heaps of its own, as language runtimes do. The first argument names a scenario.
// With a second argument it expects runtime-heaps, and checks that the boost is at work.
#include <linux/userfaultfd.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/time.h>

#include "filter.h"

#define RW (PROT_READ | PROT_WRITE)
#define PRIVATE (MAP_PRIVATE | MAP_ANONYMOUS)
#define PAGE (4 * KIB)
#define HUGE_PAGE (2 * MIB)

static int is_boosted;
static char *chunks[4096];

static char *map_as(void *address, size_t size, int protection, int flags) {
    char *start = mmap(address, size, protection, flags, -1, 0);
    MUST(start != MAP_FAILED);
    return start;
}

static char *map(size_t size) { return map_as(NULL, size, RW, PRIVATE); }
static char *map_full(size_t size, int byte) { return memset(map(size), byte, size); }

static int is_resident(char *page) {
    unsigned char state;
    MUST(mincore(page, PAGE, &state) == 0);
    return state & 1;
}

static int is_mapped(char *page) { return msync(page, PAGE, MS_ASYNC) == 0; }

static long faults(void) {
    struct rusage usage;
    MUST(getrusage(RUSAGE_SELF, &usage) == 0);
    return usage.ru_minflt;
}

static long mapping_count(void) {
    FILE *maps = fopen("/proc/self/maps", "r");
    long lines = 0;
    for (int c; (c = getc(maps)) != EOF;) lines += c == '\n';
    fclose(maps);
    return lines;
}

// khugepaged looks only at mappings with this advice.
static int has_advice(char *start, size_t size) {
    FILE *smaps = fopen("/proc/self/smaps", "r");
    int is_inside = 0, found = 0;
    for (char line[512]; fgets(line, sizeof line, smaps);) {
        uintptr_t from, to;
        if (sscanf(line, "%lx-%lx ", &from, &to) == 2)
            is_inside = from < (uintptr_t)start + size && (uintptr_t)start < to;
        found |= is_inside && !strncmp(line, "VmFlags:", 8) && strstr(line, " hg");
    }
    fclose(smaps);
    return found;
}

static void expect_no_advice_left(void) { MUST(!has_advice(NULL, SIZE_MAX)); }

static long thread_count(void) {
    struct stat tasks;
    MUST(stat("/proc/self/task", &tasks) == 0);
    return tasks.st_nlink - 2;
}

#define AWAIT(condition) \
    for (int waits = 0; is_boosted && !(condition); waits++, usleep(1000)) \
    CHECK(waits < 20000, "still not " #condition)

// Grows a dense heap, and returns an untouched chunk that begins a huge page under the boost.
static char *next_chunk(size_t size) {
    for (int i = 0; i < 4 || i * size < 8 * MIB; i++) map_full(size, 1);
    char *chunk = map(size);
    for (int i = 0; is_boosted && i < 8 && (uintptr_t)chunk % HUGE_PAGE; i++)
        memset(chunk, 1, size), chunk = map(size);
    CHECK(!is_boosted || is_resident(chunk + size - PAGE), "the boost is not at work");
    MUST(holds_only(chunk, size, 0));
    return chunk;
}

static void *do_nothing(void *result) { return result; }

// One large mapping, made as the JVM makes its heap.
static char *commit_large(size_t size) {
    in_thread(do_nothing, NULL);
    char *reserved = map_as(NULL, size + HUGE_PAGE, PROT_NONE, PRIVATE | MAP_NORESERVE);
    return map_as(reserved + -(uintptr_t)reserved % HUGE_PAGE, size, RW, PRIVATE | MAP_FIXED);
}

static void await_huge_page(char *range) { AWAIT(is_resident(range + HUGE_PAGE - PAGE)); }

static void dense(void) {
    for (size_t size = 256 * KIB; size <= 4 * MIB; size *= 2) {
        long before = faults();
        for (size_t i = 0; i < 48 * MIB / size; i++) {
            MUST(holds_only(chunks[i] = map(size), PAGE, 0) && !chunks[i][size - 1]);
            memset(chunks[i], 1 + i % 200, size);
        }
        long taken = faults() - before;
        CHECK(!is_boosted || taken < 48 * MIB / PAGE / 4, "%ld faults at %zu", taken, size);
        for (size_t i = 0; i < 48 * MIB / size; i++)
            MUST(holds_only(chunks[i], size, 1 + i % 200) && munmap(chunks[i], size) == 0);
    }
    CHECK(resident_mib() < 10, "%ld MiB are left", resident_mib());
}

static void loaded_later(void) {
    void *(*by_name)(void *, size_t, int, int, int, off_t) = dlsym(load("libc.so.6", 0), "mmap64");
    MUST(by_name == mmap);
    next_chunk(MIB);
}

static void parts(void) {
    char *chunk = memset(next_chunk(MIB), 7, MIB);
    MUST(munmap(chunk + 16 * PAGE, PAGE) == 0 && !is_mapped(chunk + 16 * PAGE));
    MUST(madvise(chunk + 32 * PAGE, PAGE, MADV_DONTNEED) == 0 && !is_resident(chunk + 32 * PAGE));
    MUST(map_as(chunk + 33 * PAGE, PAGE, RW, PRIVATE | MAP_FIXED) == chunk + 33 * PAGE);
    MUST(holds_only(chunk + 32 * PAGE, 2 * PAGE, 0));
    MUST(mprotect(chunk, PAGE, PROT_NONE) == 0);
    MUST(access(chunk, F_OK) == -1 && errno == EFAULT);
    // This measures the chunk, holes and all.
    map_full(MIB, 8);
    MUST(holds_only(chunk + PAGE, 15 * PAGE, 7) && holds_only(chunk + 17 * PAGE, 15 * PAGE, 7));
    MUST(holds_only(chunk + 34 * PAGE, MIB - 34 * PAGE, 7));
}

static void remap(void) {
    for (int raw = 0; raw < 2; raw++) {
        char *chunk = memset(next_chunk(MIB), 7, MIB), *neighbour = map_full(MIB, 8);
        char *grown = raw ? (char *)syscall(SYS_mremap, chunk, MIB, 512 * MIB, MREMAP_MAYMOVE)
                          : mremap(chunk, MIB, 512 * MIB, MREMAP_MAYMOVE);
        MUST(grown != MAP_FAILED && holds_only(grown, MIB, 7) && holds_only(neighbour, MIB, 8));
        for (size_t at = MIB; at < 512 * MIB; at += MIB) grown[at] = 1;
        CHECK(resident_mib() < 48, "%ld MiB", resident_mib());
        char *target = next_chunk(MIB);
        MUST(mremap(grown, MIB, MIB, MREMAP_MAYMOVE | MREMAP_FIXED, target) == target);
        MUST(holds_only(target, MIB, 7) && !is_mapped(grown));
        MUST(munmap(grown + MIB, 511 * MIB) == 0);
    }
}

static void replaced_and_remapped(void) {
    char *chunk = memset(next_chunk(MIB), 7, MIB);
    memset(map_as(chunk + 32 * PAGE, PAGE, RW, PRIVATE | MAP_FIXED), 7, PAGE);
    chunk = mremap(chunk, MIB, 16 * MIB, MREMAP_MAYMOVE);
    MUST(chunk != MAP_FAILED && holds_only(chunk, MIB, 7));

    // The same for an ordinary mapping in the place of a chunk whose neighbour lives.
    char *place = next_chunk(MIB);
    map_full(MIB, 8);
    MUST(munmap(place, MIB) == 0);
    char *plain = memset(map_as(place, MIB - PAGE, RW, PRIVATE), 7, MIB - PAGE);
    memset(map_as(plain + 32 * PAGE, PAGE, RW, PRIVATE | MAP_FIXED), 7, PAGE);
    MUST(mremap(plain, MIB - PAGE, 16 * MIB, MREMAP_MAYMOVE) != MAP_FAILED);
}

// Replaces the half of a huge page that the boost holds for the next chunk, behind its back.
static void bypass(void) {
    for (int ends_boost = 0; is_boosted && ends_boost < 2; ends_boost++) {
        char *spare = memset(next_chunk(MIB), 1, MIB) + MIB;
        MUST(is_mapped(spare) && syscall(SYS_munmap, spare, MIB) == 0);
        MUST(syscall(SYS_mmap, spare, MIB, RW, PRIVATE | MAP_FIXED, -1, 0L) == (long)spare);
        memset(spare, 9, MIB);
        if (ends_boost) set_limit(RLIMIT_AS, 4096 * MIB);
        for (int i = 0; i < 4; i++) MUST(map_full(MIB, 1) != spare);
        MUST(holds_only(spare, MIB, 9));
    }
}

static void errors(void) {
    char *chunk = memset(next_chunk(MIB), 7, MIB);
    errno = EDOM;
    for (int i = 0; i < 4; i++) map_full(MIB, 1);
    MUST(munmap(map(MIB), MIB) == 0 && errno == EDOM);
    MUST(mmap(NULL, MIB, RW, PRIVATE, -1, 1) == MAP_FAILED && errno == EINVAL);
    MUST(mmap(NULL, -PAGE, RW, PRIVATE, -1, 0) == MAP_FAILED && errno == ENOMEM);
    MUST(munmap(chunk + 1, PAGE) == -1 && errno == EINVAL);
    MUST(mmap(chunk, MIB, RW, PRIVATE | MAP_FIXED_NOREPLACE, -1, 0) == MAP_FAILED && errno == EEXIST);
    MUST(madvise(chunk, -PAGE, MADV_DONTNEED) == -1 && errno == EINVAL);
    MUST(mremap(chunk, MIB, 0, 0) == MAP_FAILED && errno == EINVAL);
    MUST(holds_only(chunk, MIB, 7));
}

static void grow_in_child(void) {
    MUST(holds_only(chunks[0], MIB, 7));
    memset(chunks[0], 8, MIB);
    MUST(holds_only(map(MIB), MIB, 0));
    next_chunk(MIB);
}

static void forks(void) {
    chunks[0] = memset(next_chunk(MIB), 7, MIB);
    in_child(grow_in_child);
    MUST(holds_only(chunks[0], MIB, 7) && holds_only(map(MIB), MIB, 0));
}

static void map_in_handler(int signal) {
    char *chunk = map(256 * KIB);
    MUST(holds_only(chunk, 256 * KIB, 0) && munmap(memset(chunk, 255, 256 * KIB), 256 * KIB) == 0);
}

static void *replace_at_random(void *number) {
    enum { LIVE = 32 };
    unsigned seed = (uintptr_t)number;
    char *live[LIVE] = {0};
    for (int round = 0; round < 1000; round++) {
        int i = rand_r(&seed) % LIVE, byte = 1 + (uintptr_t)number * LIVE + i;
        char *chunk = map(256 * KIB);
        MUST(holds_only(chunk, 256 * KIB, 0));
        memset(chunk, byte, 256 * KIB);
        if (live[i]) MUST(holds_only(live[i], 256 * KIB, byte) && munmap(live[i], 256 * KIB) == 0);
        live[i] = chunk;
    }
    return NULL;
}

static void threads_and_signals(void) {
    next_chunk(256 * KIB);
    signal(SIGPROF, map_in_handler);
    MUST(setitimer(ITIMER_PROF, &(struct itimerval){{0, 4000}, {0, 4000}}, NULL) == 0);
    pthread_t threads[3];
    for (uintptr_t i = 0; i < 3; i++) threads[i] = start_thread(replace_at_random, (void *)i);
    for (int i = 0; i < 3; i++) join(threads[i]);
}

static void reuse(void) {
    enum { LIVE = 64 };
    char *first = next_chunk(MIB), *lowest = first;
    long before = mapping_count();
    for (int i = 0; i < LIVE; i++) chunks[i] = map_full(MIB, 1);
    CHECK(mapping_count() < before + 4, "%ld more mappings", mapping_count() - before);
    for (int round = 0; round < 1000; round++) {
        char *chunk = map_full(MIB, 1), **old = &chunks[rand() % LIVE];
        MUST(munmap(*old, MIB) == 0);
        *old = chunk;
        lowest = chunk < lowest ? chunk : lowest;
    }
    CHECK(first - lowest < 4 * LIVE * MIB, "%zu MiB of addresses", (first - lowest) / MIB);
    MUST(mapping_count() <= before + LIVE + 4 && resident_mib() < LIVE + 20);
}

static void sparse(void) {
    long written = 0;
    for (size_t size = 256 * KIB; size <= 4 * MIB; size *= 2) {
        long before = resident_mib();
        next_chunk(size);
        written += resident_mib() - before;
        // Each run of full chunks earns huge pages for a chunk that stays empty.
        for (int round = 0; round < 24; round++) {
            int run = size < HUGE_PAGE ? HUGE_PAGE / size : 1;
            for (int i = 0; i < run; i++) chunks[i] = map_full(size, 1);
            for (int i = 0; i < 8; i++) *(chunks[100 + 8 * round + i] = map(size)) = 1;
            for (int i = 0; i < run; i++) MUST(munmap(chunks[i], size) == 0);
        }
        CHECK(resident_mib() < written + 40, "%ld MiB for %ld", resident_mib(), written);
        expect_no_advice_left();
        for (int i = 0; i < 8 * 24; i++) MUST(munmap(chunks[100 + i], size) == 0);
    }
}

static void survivors(void) {
    next_chunk(HUGE_PAGE);
    for (int i = 0; i < 100; i++) chunks[i] = map_full(HUGE_PAGE, 1);
    for (int i = 0; i < 100; i++)
        MUST((i % 2 ? munmap(chunks[i] + PAGE, HUGE_PAGE - PAGE)
                    : madvise(chunks[i] + PAGE, HUGE_PAGE - PAGE, MADV_DONTNEED)) == 0);
    CHECK(resident_mib() < 16, "%ld MiB", resident_mib());
    expect_no_advice_left();
}

static void left_alone(void) {
    const int kinds[][2] = {
        {RW, PRIVATE | MAP_STACK},   {RW, PRIVATE | MAP_NORESERVE},
        {RW | PROT_EXEC, PRIVATE}, {RW, MAP_SHARED | MAP_ANONYMOUS},
    };
    next_chunk(MIB);
    for (size_t kind = 0; kind < COUNT(kinds); kind++)
        for (int i = 0; i < 8; i++) {
            char *chunk = map_as(NULL, MIB, kinds[kind][0], kinds[kind][1]);
            MUST(!is_resident(chunk));
            memset(chunk, 1, MIB);
        }
    for (int i = 0; i < 8; i++) {
        char *chunk = map(HUGE_PAGE);
        MUST(!is_resident(chunk) && madvise(chunk, HUGE_PAGE, MADV_NOHUGEPAGE) == 0);
        memset(chunk, 1, HUGE_PAGE);
    }
}

static void expect_plain_chunks(void) {
    for (int i = 0; i < 8; i++) {
        char *chunk = map(MIB);
        MUST(!is_resident(chunk + MIB - PAGE));
        memset(chunk, 1, MIB);
    }
}

static void switched_off(void) {
    memset(next_chunk(MIB), 1, MIB);
    MUST(prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0) == 0);
    expect_plain_chunks();
}

static void own_paging(void) {
    memset(next_chunk(MIB), 1, MIB);
    // Whether the kernel allows it makes no difference.
    syscall(SYS_userfaultfd, O_CLOEXEC);
    expect_plain_chunks();
}

// As when the descriptor comes from /dev/userfaultfd or another process.
static void own_paging_by_ioctl(void) {
    memset(next_chunk(MIB), 1, MIB);
    MUST(ioctl(-1, UFFDIO_API, NULL) == -1 && errno == EBADF);
    expect_plain_chunks();
}

// Nothing serves the faults, so a read of one of these chunks would wait for ever.
static void own_paging_unseen(void) {
    long (*unseen)(long, ...) = dlsym(load("libc.so.6", 0), "syscall");
    next_chunk(2 * MIB);
    int pager = unseen(SYS_userfaultfd, O_CLOEXEC);
    if (pager < 0) return;
    MUST(unseen(SYS_ioctl, pager, UFFDIO_API, &(struct uffdio_api){UFFD_API}) == 0);
    alarm(20);
    for (int i = 0; i < 8; i++) {
        struct uffdio_register chunk = {{(uintptr_t)map(MIB), MIB}, UFFDIO_REGISTER_MODE_MISSING};
        MUST(unseen(SYS_ioctl, pager, UFFDIO_REGISTER, &chunk) == 0);
    }
}

static void limited(void) {
    char *chunk = memset(next_chunk(MIB), 1, MIB);
    set_limit(RLIMIT_AS, (status_mib("VmSize:") + 33) * MIB);
    MUST(!is_boosted || !is_mapped(chunk + MIB));
    int count = 0;
    while ((chunk = mmap(NULL, MIB, RW, PRIVATE, -1, 0)) != MAP_FAILED) memset(chunk, ++count, MIB);
    CHECK(errno == ENOMEM && count >= 32 && count <= 34, "%d chunks fit", count);
}

static void filtered(void) {
    char *large = memset(commit_large(64 * MIB), 1, HUGE_PAGE), *chunk = next_chunk(MIB);
    await_huge_page(large + HUGE_PAGE);
    struct sock_filter rules[] = {LOAD(nr), ONLY_MEMORY_CALLS};
    install(FILTER(rules));
    MUST(munmap(memset(chunk, 1, MIB), PAGE) == 0 && madvise(large + HUGE_PAGE, PAGE, MADV_DONTNEED) == 0);
    for (int i = 0; i < 16; i++) map_full(MIB, 1);
    memset(large, 1, 64 * MIB), map_full(16 * MIB, 1);
    _exit(ok());
}

static void large(void) {
    enum { RANGES = 48 };
    for (int step = -1; step <= 1; step += 2) {
        char *heap = commit_large(RANGES * HUGE_PAGE);
        char *range = step > 0 ? heap : heap + (RANGES - 1) * HUGE_PAGE;
        for (int i = 0; i < RANGES; i++, range += step * HUGE_PAGE) {
            if (i > 0) await_huge_page(range);
            MUST(holds_only(range, i ? HUGE_PAGE : PAGE, 0));
            memset(range, 7, HUGE_PAGE);
        }
        // This fails if the mapping has been split.
        heap = mremap(heap, RANGES * HUGE_PAGE, 2 * RANGES * HUGE_PAGE, MREMAP_MAYMOVE);
        MUST(heap != MAP_FAILED && holds_only(heap, RANGES * HUGE_PAGE, 7));
        MUST(munmap(heap, 2 * RANGES * HUGE_PAGE) == 0);
    }
}

static void large_and_sparse(void) {
    char *heap = commit_large(2048 * MIB), *advised = commit_large(16 * MIB);
    MUST(madvise(advised, 16 * MIB, MADV_NOHUGEPAGE) == 0);
    memset(advised, 1, HUGE_PAGE), memset(heap, 1, HUGE_PAGE);
    await_huge_page(heap + HUGE_PAGE);
    MUST(madvise(heap + HUGE_PAGE, HUGE_PAGE, MADV_DONTNEED) == 0);
    for (size_t at = 2 * HUGE_PAGE; at < 2048 * MIB; at += HUGE_PAGE) heap[at] = 1;
    for (int i = 1; i < 32; i++) memset(heap + i * 64 * MIB, 1, HUGE_PAGE);
    usleep(500000);
    CHECK(resident_mib() < 70 * 5 / 4 + 40, "%ld MiB for 70", resident_mib());
    MUST(!is_resident(heap + HUGE_PAGE) && !is_resident(advised + HUGE_PAGE));
    expect_no_advice_left();
}

// A write fault would give the file a page.
static void large_and_replaced(void) {
    int file = memfd_create("sparse", 0);
    MUST(ftruncate(file, 16 * MIB) == 0);
    await_huge_page((char *)memset(commit_large(16 * MIB), 1, HUGE_PAGE) + HUGE_PAGE);
    for (int round = 0; round < 100; round++) {
        char *heap = memset(map(16 * MIB), 1, 2 * HUGE_PAGE);
        usleep(round * 10);
        MUST(mmap(heap, 16 * MIB, RW, MAP_SHARED | MAP_FIXED, file, 0) == heap);
        usleep(500);
        MUST(munmap(heap, 16 * MIB) == 0);
    }
    struct stat status;
    MUST(fstat(file, &status) == 0 && status.st_blocks == 0);
}

static void large_and_vforked(void) {
    await_huge_page((char *)memset(commit_large(64 * MIB), 1, HUGE_PAGE) + HUGE_PAGE);
    pid_t child = vfork();
    if (child == 0) _exit(setgid(getgid()));
    MUST(waitpid(child, NULL, 0) == child);
    MUST(setgid(getgid()) == 0 && thread_count() == 1);
}

// Reserves twice the size, trims that to an aligned chunk, and then opens it.
static char *map_trimmed(size_t size) {
    char *outer = map_as(NULL, 2 * size - PAGE, PROT_NONE, PRIVATE | MAP_NORESERVE);
    char *chunk = outer + -(uintptr_t)outer % size, *end = outer + 2 * size - PAGE;
    MUST(chunk == outer || munmap(outer, chunk - outer) == 0);
    MUST(chunk + size == end || munmap(chunk + size, end - chunk - size) == 0);
    MUST(mprotect(chunk, size, RW) == 0);
    return chunk;
}

static void large_and_opened(void) {
    in_thread(do_nothing, NULL);
    char *start = memset(map_trimmed(16 * MIB), 1, HUGE_PAGE);
    // By the second, the helper has also reported the first.
    for (int range = 1; range <= 2; range++) await_huge_page(start + range * HUGE_PAGE);
}

static char *first_range(char *block) { return block + -(uintptr_t)block % HUGE_PAGE; }

static void block(void) {
    enum { RANGES = 24 };
    char *block = malloc(1024 * MIB), *low = first_range(block), *high = low + 510 * HUGE_PAGE;
    MUST(!is_boosted || (has_advice(low, HUGE_PAGE) && has_advice(high, HUGE_PAGE)));
    long before = faults();
    for (int i = 0; i < RANGES; i++) {
        char *ranges[] = {low + i * HUGE_PAGE, high - i * HUGE_PAGE};
        for (int end = 0; end < 2; end++) {
            if (i > 0) AWAIT(has_advice(ranges[end], HUGE_PAGE));
            memset(ranges[end], 7, HUGE_PAGE);
        }
    }
    CHECK(!is_boosted || faults() - before < 2 * RANGES * 512 / 8, "%ld faults", faults() - before);
    CHECK(resident_mib() < 4 * RANGES + 10, "%ld MiB", resident_mib());
    // glibc would copy the block, and so fill it, if its mapping were still split.
    size_t offset = low - block;
    block = realloc(block, 2048 * MIB);
    MUST(holds_only(block + offset, RANGES * HUGE_PAGE, 7) && resident_mib() < 4 * RANGES + 10);
    free(block);
}

// Zeros pass for untouched, so the stake is still in the budget when the block moves.
static void block_of_zeros(void) {
    free(realloc(memset(malloc(64 * MIB), 0, 64 * MIB), 96 * MIB));
    MUST(!is_boosted || has_advice((char *)malloc(30 * MIB) + 26 * MIB, PAGE));
    next_chunk(MIB);
}

static void block_and_sparse(void) {
    char *block = malloc(1024 * MIB), *low = first_range(block);
    for (size_t at = 0; at < 64 * MIB; at += 2 * PAGE) block[512 * MIB + at] = 1;
    memset(low, 1, HUGE_PAGE);
    AWAIT(has_advice(low + HUGE_PAGE, HUGE_PAGE));
    for (int i = 1; i < 250; i++) low[i * HUGE_PAGE] = 1, usleep(i < 20 ? 5000 : 0);
    CHECK(resident_mib() < 35 + 16, "%ld MiB for 35", resident_mib());
    free(block);
}

// Nothing would ever measure the advised ends. Root is exempt from the limit.
static void block_without_helper(void) {
    MUST(geteuid() != 0 || setuid(65534) == 0);
    set_limit(RLIMIT_NPROC, 0);
    for (int i = 0; i < 8; i++) MUST(!has_advice(malloc(64 * MIB), 64 * MIB));
    MUST(thread_count() == 1);
    next_chunk(MIB);
}

static char *advised_block;

static void expect_block_without_advice(void) { MUST(!has_advice(advised_block, 64 * MIB)); }

static void block_and_idle(void) {
    char *low = memset(first_range(advised_block = malloc(64 * MIB)), 1, HUGE_PAGE);
    AWAIT(has_advice(low + HUGE_PAGE, HUGE_PAGE));
    memset(low + HUGE_PAGE, 1, HUGE_PAGE);
    in_child(expect_block_without_advice);
    AWAIT(thread_count() == 1);
    expect_block_without_advice();
}

// The thread must not keep the pipe open, nor take a descriptor's number.
static void block_with_pipe(void) {
    int ends[2];
    MUST(pipe2(ends, O_NONBLOCK) == 0);
    block();
    MUST(close(ends[1]) == 0 && read(ends[0], (char[1]){0}, 1) == 0 && dup(0) == ends[1]);
}

static void block_under_inherited_filter(void) {
    struct sock_filter rules[] = {LOAD(nr), FORBID(mincore), ANSWER(SECCOMP_RET_ALLOW)};
    install(FILTER(rules));
    // As if a service manager had installed it, and no runner had looked at it.
    unsetenv("MISHIM_SECCOMP");
    execl("/proc/self/exe", "own_mappings", "block_with_pipe", is_boosted ? "boosted" : NULL, NULL);
    fail("no exec");
}

int main(int count, char **arguments) {
    is_boosted = count > 2;
    SCENARIO(dense);
    SCENARIO(loaded_later);
    SCENARIO(parts);
    SCENARIO(remap);
    SCENARIO(bypass);
    SCENARIO(errors);
    SCENARIO(forks);
    SCENARIO(threads_and_signals);
    SCENARIO(reuse);
    SCENARIO(sparse);
    SCENARIO(survivors);
    SCENARIO(left_alone);
    SCENARIO(switched_off);
    SCENARIO(own_paging);
    SCENARIO(limited);
    SCENARIO(filtered);
    SCENARIO(large);
    SCENARIO(large_and_sparse);
    SCENARIO(replaced_and_remapped);
    SCENARIO(own_paging_by_ioctl);
    SCENARIO(own_paging_unseen);
    SCENARIO(large_and_replaced);
    SCENARIO(large_and_vforked);
    SCENARIO(large_and_opened);
    SCENARIO(block);
    SCENARIO(block_of_zeros);
    SCENARIO(block_and_sparse);
    SCENARIO(block_without_helper);
    SCENARIO(block_and_idle);
    SCENARIO(block_with_pipe);
    SCENARIO(block_under_inherited_filter);
    fail("no such scenario");
}
