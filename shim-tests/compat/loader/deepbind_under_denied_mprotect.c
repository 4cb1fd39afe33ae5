// A plugin loaded with RTLD_DEEPBIND can free the host's blocks where libc's symbols share a segment
// with its code, under MemoryDenyWriteExecute, and also where nothing may be made writable.
#include <link.h>
#include <sys/sendfile.h>

#include "filter.h"

static char folder[] = "/tmp/libc-XXXXXX", copy[64];

// Marks the first segment executable, as linkers do that keep no separate one for code.
static void copy_libc(void) {
    Dl_info libc;
    MUST(dladdr(dlsym(RTLD_NEXT, "getpid"), &libc) && mkdtemp(folder));
    snprintf(copy, sizeof copy, "%s/libc.so.6", folder);
    int from = open(libc.dli_fname, O_RDONLY), to = open(copy, O_RDWR | O_CREAT, 0700);
    while (sendfile(to, from, NULL, MIB) > 0) {}
    ElfW(Ehdr) *header = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, to, 0);
    MUST(header != MAP_FAILED);
    ElfW(Phdr) *segment = (ElfW(Phdr) *)((char *)header + header->e_phoff);
    while (segment->p_type != PT_LOAD) segment++;
    segment->p_flags |= PF_X;
    MUST(munmap(header, 4096) == 0 && close(from) == 0 && close(to) == 0);
}

static int status_when_denied(char **arguments, unsigned protection) {
    struct sock_filter rules[] = {
        LOAD(nr), BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_mprotect, 0, 3), LOAD(args[2]),
        BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, protection, 0, 1), ANSWER(SECCOMP_RET_ERRNO | EPERM),
        ANSWER(SECCOMP_RET_ALLOW)};
    if (fork() == 0) {
        setenv("LD_LIBRARY_PATH", folder, 1);
        if (protection == PROT_WRITE) unsetenv("CASE_WINDOW");
        install(FILTER(rules));
        restart(arguments);
    }
    int status;
    MUST(wait(&status) > 0);
    return status;
}

int main(int argc, char **argv) {
    if (restarted()) {
        warm_up();
        void (*release)(void *) = dlsym(load(argv[1], RTLD_DEEPBIND), "release");
        for (size_t size = 16; size <= MIB; size *= 4) release(new_block(size, 1));
        return 0;
    }
    copy_libc();
    int status = status_when_denied(argv, PROT_EXEC) ?: status_when_denied(argv, PROT_WRITE);
    MUST(unlink(copy) == 0 && rmdir(folder) == 0);
    CHECK(status == 0, "a child ended with status %#x", status);
    return ok();
}
