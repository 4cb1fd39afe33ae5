#!/bin/sh
# A Go program whose 64 goroutines allocate through cgo gives the same result under the shim, also
# while it changes its user ID. Its profile names the C function and the Go function behind it.
M=${MISHIM:-mishim}
d=$(mktemp -d) && cd "$d" || exit 2
trap 'rm -rf "$d"' EXIT
fail() { echo "$*"; exit 1; }
cat > main.go <<'C'
package main

/*
#include <stdlib.h>
#include <string.h>
__attribute__((noinline)) void *make_row(int n) { return memset(malloc(n), 1, n); }
*/
import "C"
import ("fmt"; "sync"; "syscall"; "unsafe")

//go:noinline
func loadRows(seed int) {
	rows := make([]unsafe.Pointer, 2000)
	for i := range rows { rows[i] = C.make_row(C.int(16 + (seed*i)%4000)) }
	for _, row := range rows { C.free(row) }
}

func main() {
	var group sync.WaitGroup
	for i := 0; i < 64; i++ {
		group.Add(1)
		go func(i int) { defer group.Done(); loadRows(i); syscall.Setuid(syscall.Getuid()) }(i)
	}
	group.Wait()
	fmt.Println("done")
}
C
${GO:-go} build -o main main.go && [ "$(./main)" = "done" ] || exit 2
# shellcheck disable=SC2086 # each way is several words
for way in run 'run --boost' 'profile -o p'; do
    [ "$($M $way -- ./main 2>said)" = "done" ] || fail "wrong under $way"
done
$M report p --format folded > f
grep -q make_row f || fail "the C function is missing"
grep -q 'loadRows.*make_row' f || fail "no Go caller: $(grep make_row f | head -1)"
echo ok
