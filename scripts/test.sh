#!/usr/bin/env bash
# Sets the machine up, lints, and runs every test with the race detector.
#
# From cold, much of the work is compiling. So each package is compiled once, for the linter and the tests alike. That and
# the linting are done while the images are built, which leaves a core idle.
set -euo pipefail
cd "$(dirname "$0")/.."

# These flags make compiling faster, and leave the code under test as it is. The compiler seldom lives long enough to need its
# garbage collected, no debugger reads these builds, and the vendors' huge SDKs compile twice as fast without inlining.
readonly build_flags=(
	-race
	'-toolexec=env GOGC=off GOMEMLIMIT=2GiB'
	'-gcflags=all=-dwarf=false'
	'-gcflags=github.com/anthropics/...=-dwarf=false -l'
	'-gcflags=github.com/openai/...=-dwarf=false -l'
)

lint() {
	# Compiling comes first, so that it does not count towards the linter's time limit. The linter reports what does not compile.
	nice go list -export -test "${build_flags[@]}" ./... >/dev/null 2>&1 || true
	# The linter too is faster when it collects its garbage less often.
	GOGC=200 LINT_GOFLAGS=$(printf "'%s' " "${build_flags[@]}") nice scripts/lint.sh
}

# Job control gives the linter a process group of its own, so that all of it can be ended if the setup fails.
set -m
lint </dev/null >/dev/null 2>&1 &
linter=$!
set +m
trap 'kill -- -$linter 2>/dev/null' EXIT
scripts/setup.sh test
echo "Linting."
# The linter may have lacked a package that the setup has installed since. If not, running it again shows what it found.
wait $linter || lint
trap - EXIT

# The linter has run vet. Many tests mostly wait, so one more package runs at once than there are cores.
# The longest package goes first, so that it does not end alone.
# Without GORACE, each test binary would sleep for a second before it exits.
cores=$(getconf _NPROCESSORS_ONLN)
GORACE=atexit_sleep_ms=0 go test "${build_flags[@]}" -vet off -p $((cores + 1)) -timeout 40m ./test/e2e ./...

if [ "$(id -u) $(uname -s)" != "0 Linux" ]; then
	echo "WARNING: the OCI back end was NOT TESTED, because it needs root on Linux." >&2
fi
