#!/usr/bin/env bash
# Runs every linter, and checks that generated code is current and that the API is still compatible.
set -euo pipefail
cd "$(dirname "$0")/.."
tools=$(scripts/tools.sh)

"$tools/buf" lint
"$tools/buf" format --diff --exit-code
scripts/compat.sh

fresh=$(mktemp -d)
trap 'rm -rf "$fresh"' EXIT
PATH=$tools:$PATH "$tools/buf" generate --output "$fresh"
if ! diff -r --exclude '*.proto' "$fresh/proto" proto; then
	echo "Generated code is out of date: run make generate." >&2
	exit 1
fi

"$tools/ruff" check .
"$tools/ruff" format --check .
"$tools/mypy"

go mod tidy -diff
# The linter compiles every package. With a caller's own build flags in LINT_GOFLAGS, it finds that done already.
# Its cache holds absolute paths, so clones must not share one.
GOFLAGS="$(go env GOFLAGS) ${LINT_GOFLAGS:-}" GOLANGCI_LINT_CACHE=$PWD/.cache/golangci-lint \
	"$tools/golangci-lint" run --allow-parallel-runners ./...
