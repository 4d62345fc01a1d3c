#!/usr/bin/env bash
# Sets the machine up, lints, and runs every test with the race detector.
#
# From cold, half of the work is compiling. So each package is compiled once, for the linter and the tests alike, and that is done
# while the images are built, which leaves a core idle.
set -euo pipefail
cd "$(dirname "$0")/.."

# No debugger reads these builds. The vendors' SDKs are huge, and compile twice as fast without inlining.
readonly build_flags=(
	-race
	'-gcflags=all=-dwarf=false'
	'-gcflags=github.com/anthropics/...=-dwarf=false -l'
	'-gcflags=github.com/openai/...=-dwarf=false -l'
)
# The compiler and the linter are faster when they collect their garbage less often.
readonly gc_percent=200

# The linter reports whatever does not compile.
GOGC=$gc_percent nice go list -export -test "${build_flags[@]}" ./... >/dev/null 2>&1 &
trap wait EXIT
scripts/setup.sh test
scripts/tools.sh >/dev/null
wait

GOGC=$gc_percent LINT_GOFLAGS=$(printf "'%s' " "${build_flags[@]}") scripts/lint.sh

# The linter has run vet. Many tests mostly wait, so one more package runs at once than there are cores.
# Without GORACE, each test binary would sleep for a second before it exits.
cores=$(getconf _NPROCESSORS_ONLN)
GORACE=atexit_sleep_ms=0 go test "${build_flags[@]}" -vet off -p $((cores + 1)) -timeout 40m ./...

if [ "$(id -u) $(uname -s)" != "0 Linux" ]; then
	echo "WARNING: the OCI back end was NOT TESTED, because it needs root on Linux." >&2
fi
