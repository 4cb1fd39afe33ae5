// Allocates while libraries come and go. The arguments are a scenario and two plugins.
#include <dlfcn.h>
#include <link.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <stdexcept>
#include <string>
#include <thread>

#include "profile_sites.h"

extern "C" {
SITE(beside_loader) SITE(in_child)

FRAME void use_plugin(const char *path) {
    void *plugin = dlopen(path, RTLD_NOW);
    (*(void (**)())dlsym(plugin, "entry"))();
    dlclose(plugin);
}
}

namespace shapes {
struct Circle {
    FRAME static void fail() { throw std::runtime_error("a message that needs a block"); }
};
}

// Another thread holds the loader's lock until this one, and a child, have allocated.
static void under_loader_lock(const char *path) {
    static std::atomic<int> stage;
    auto entry = *(void (**)())dlsym(dlopen(path, RTLD_NOW), "entry");
    std::thread holder([] {
        dl_iterate_phdr([](dl_phdr_info *, size_t, void *) {
            for (stage = 1; stage != 2;) usleep(100);
            return 1;
        }, nullptr);
    });
    while (stage != 1) usleep(100);
    entry();
    if (fork() == 0) entry(), _exit(0);
    wait(nullptr);
    stage = 2;
    holder.join();
}

static void all_at_once(char **plugins) {
    std::atomic<bool> done{false};
    auto until_done = [&](auto work) { return std::thread([&done, work] { do work(); while (!done); }); };
    std::thread threads[] = {
        until_done([=] { use_plugin(plugins[0]); }),
        until_done([=] { use_plugin(plugins[1]); }),
        until_done([] { try { shapes::Circle::fail(); } catch (std::exception &) {} }),
        until_done([] { free(beside_loader(50)); }),
    };
    for (int child = 0; child < 40; child++) {
        if (fork() == 0) in_child(50), _exit(0);
        wait(nullptr);
    }
    done = true;
    for (auto &thread : threads) thread.join();
}

int main(int, char **arguments) {
    alarm(60);
    std::string scenario = arguments[1];
    if (scenario == "in-turn")
        for (int round = 0; round < 100; round++) use_plugin(arguments[2 + round % 2]);
    if (scenario == "locked") under_loader_lock(arguments[2]);
    if (scenario == "at-once") all_at_once(arguments + 2);
}
