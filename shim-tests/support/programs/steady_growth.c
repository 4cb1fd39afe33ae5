// Grows a dense heap until a second thread shows up, or to 512 MiB, and then does what its argument
// names. Prints the threads seen while growing and the threads left afterwards.
#include <dirent.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/single_threaded.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

static int threads(void) {
    int count = 0;
    DIR *tasks = opendir("/proc/self/task");
    for (struct dirent *task; (task = readdir(tasks));) {
        count += task->d_name[0] != '.';
    }
    closedir(tasks);
    return count;
}

static void grow_by_mib(int mib) {
    for (int i = 0; i < mib * 2048; i++) memset(malloc(512), 1, 512);
}

static int grow(void) {
    for (int mib = 0; mib < 512; mib += 8) {
        grow_by_mib(8);
        if (threads() > 1) return grow_by_mib(32), 2;
    }
    return 1;
}

static void never_here(int signal) { _exit(3); }

int main(int argc, char **argv) {
    const char *then = argv[1];
    int status = 0, seen = grow();
    if (!__libc_single_threaded) return puts("glibc now believes that there are threads"), 1;
    if (!strcmp(then, "setuid")) status = setuid(getuid());
    if (!strcmp(then, "raw-setgid")) status = syscall(SYS_setgid, getgid());
    if (!strcmp(then, "unshare")) status = unshare(CLONE_VM);
    if (!strcmp(then, "no-new-privileges")) status = prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    if (!strcmp(then, "idle"))
        for (int i = 0; i < 1000 && threads() > 1; i++) usleep(10000);
    if (!strcmp(then, "signal")) {
        sigset_t one;
        sigemptyset(&one);
        sigaddset(&one, SIGUSR1);
        sigprocmask(SIG_BLOCK, &one, NULL);
        signal(SIGUSR1, never_here);
        kill(getpid(), SIGUSR1);
        grow_by_mib(16);
    }
    if (!strcmp(then, "fork")) {
        if (fork() == 0) _exit(threads() != 1 || grow() != seen);
        wait(&status);
    }
    printf("%d while growing, %d afterwards\n", seen, threads());
    fflush(stdout);
    if (!strcmp(then, "exec")) execl("/bin/true", "true", NULL);
    if (!strcmp(then, "pthread_exit")) pthread_exit(NULL);
    return status != 0;
}
