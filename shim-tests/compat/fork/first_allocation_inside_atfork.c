// The first allocation of the process may come from inside pthread_atfork, when its
// handler table grows, without deadlock.
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "time_limit.h"

static void give_up(int sig) {
    static const char text[] = "no progress for 4 s\n";
    (void)!write(1, text, sizeof text - 1);
    _exit(1);
}

static void nothing(void) {}

static void before_everything(void) {
    signal(SIGALRM, give_up);
    alarm(TIME_LIMIT);
    for (int i = 0; i < 100; i++) pthread_atfork(nothing, nothing, nothing);
}
__attribute__((used, section(".preinit_array"))) static void (*entry)(void) = before_everything;

int main(void) {
    free(malloc(10));
    puts("ok");
}
