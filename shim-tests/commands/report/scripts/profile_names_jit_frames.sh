#!/bin/sh
# Two JavaScript functions that allocate Buffers can be told apart in the profile, when Node
# writes the usual /tmp/perf-PID.map for them.
M=${MISHIM:-mishim}
d=$(mktemp -d) && cd "$d" || exit 2
trap 'rm -rf "$d"' EXIT
fail() { echo "$*"; exit 1; }
cat > app.js <<'C'
function loadImages() { return Buffer.allocUnsafeSlow(4 << 20); }
function loadSounds() { return Buffer.allocUnsafeSlow(2 << 20); }
const kept = [];
for (let i = 0; i < 20; i++) kept.push(loadImages(), loadSounds());
console.log(process.pid);
C
pid=$($M profile -o p -- node --perf-basic-prof --interpreted-frames-native-stack app.js 2>said) || fail "profile failed"
$M report p --format folded > f 2>/dev/null
grep -q loadImages "/tmp/perf-$pid.map" || exit 2
rm -f "/tmp/perf-$pid.map"
grep -q loadImages f || fail "the map names loadImages, the profile has: $(awk '{print $NF, $0}' f | sort -n | tail -1 | tr ';' '\n' | grep -B1 -A1 -m1 unknown | tr '\n' ';')"
echo ok
