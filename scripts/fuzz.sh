#!/usr/bin/env bash
# Explores beyond the fixed seeds of `make test`: runs the property tests with a fresh seed, then every fuzzer in turn.
#
#   SEED      the seed of the property tests; random by default
#   FUZZTIME  how long each fuzzer runs; 30s by default
#
# A fuzzer saves a failing input in its package's testdata/fuzz. Commit that file with the fix, and it becomes a test.
set -euo pipefail
cd "$(dirname "$0")/.."
seed=${SEED:-$(od -An -N4 -tu4 /dev/urandom | tr -d ' ')}
failed=()

echo "Property tests, with SEED=$seed"
test_imports='{{.ImportPath}} {{.TestImports}} {{.XTestImports}}'
for package in $(go list -f "$test_imports" ./... | awk '/pgregory.net\/rapid/ {print $1}'); do
	go test -count 1 "$package" -rapid.seed "$seed" || failed+=("$package, with SEED=$seed")
done

while IFS=: read -r file fuzzer; do
	package=./$(dirname "$file")
	fuzzer=${fuzzer#func }
	echo "$fuzzer in $package"
	go test -run '^$' -fuzz "^$fuzzer\$" -fuzztime "${FUZZTIME:-30s}" "$package" </dev/null || failed+=("$fuzzer in $package")
done < <(git grep --untracked --only-matching '^func Fuzz\w*' -- '*_test.go')

if [ ${#failed[@]} -gt 0 ]; then
	printf 'Failed: %s\n' "${failed[@]}" >&2
	exit 1
fi
