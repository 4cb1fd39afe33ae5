#!/bin/sh
# Two plugins that are loaded and unloaded in turn at one address, by relative paths from a folder
# that the program has changed to, each keep their own name and bytes in the profile.
M=${MISHIM:-mishim}
d=$(mktemp -d) && cd "$d" || exit 2
trap 'rm -rf "$d"' EXIT
fail() { echo "$*"; exit 1; }
mkdir plugins
for n in 1 2; do
    echo "void *malloc(unsigned long); void *leak_$n(void) { return malloc($n << 22); } void *go(void) { return leak_$n(); }" |
        cc -g -x c -shared -fPIC - -o plugins/p$n.so || exit 2
done
cat > main.c <<'C'
#include <dlfcn.h>
#include <unistd.h>
int main(void) {
    if (chdir("plugins")) return 2;
    for (int i = 0; i < 6; i++) {
        void *plugin = dlopen(i % 2 ? "./p2.so" : "./p1.so", RTLD_NOW);
        if (chdir("..")) return 2; /* away before the plugin first allocates */
        ((void *(*)(void))dlsym(plugin, "go"))();
        dlclose(plugin);
        if (chdir("plugins")) return 2;
    }
}
C
cc -g main.c -o main -ldl && ./main || exit 2
$M profile --exact -o p -- ./main 2>said || fail "profile failed"
$M report p --format folded > f 2>/dev/null
# shellcheck disable=SC2015
grep -q 'main;go;leak_1 12582912' f && grep -q 'main;go;leak_2 25165824' f ||
    fail "wrong: $(sort -k2 -n f | tail -2 | sed 's/.*;main;/main;/' | tr '\n' ' ')"
echo ok
