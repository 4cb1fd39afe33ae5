#!/bin/sh
# Lambdas in two functions are two rows of the summary, each shown with the function that holds it.
M=${MISHIM:-mishim}
d=$(mktemp -d) && cd "$d" || exit 2
trap 'rm -rf "$d"' EXIT
cat > main.cpp <<'C'
#include <cstdlib>
void *volatile kept;
__attribute__((noinline)) void parse() { [] { kept = malloc(5 << 20); }(); }
__attribute__((noinline)) void render() { [] { kept = malloc(3 << 20); }(); }
int main() { parse(), render(); }
C
c++ -g -O2 main.cpp -o main || exit 2
$M profile --exact -o p -- ./main 2>said || exit 1
# shellcheck disable=SC2015
grep -q '5 MiB.*parse' said && grep -q '3 MiB.*render' said || { grep -m1 operator said; exit 1; }
echo ok
