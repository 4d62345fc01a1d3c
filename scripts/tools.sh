#!/usr/bin/env bash
# Installs the pinned linters and generators, once, and prints the folder that holds them.
set -euo pipefail

buf=1.66.0 golangci=2.12.2 ruff=0.16.9 mypy=2.3.0 protobuf=1.36.12 grpc=1.6.2
apidiff=0.0.0-20260410095643-746e56fc9e2f

# The versions name the folder, so clones share it and a new pin gets a new one.
dir=${XDG_CACHE_HOME:-$HOME/.cache}/gauntlet/tools-$buf-$golangci-$ruff-$mypy-$protobuf-$grpc-${apidiff##*-}

prebuilt() {
	micromamba create --quiet --yes --prefix "$dir" --override-channels --channel conda-forge \
		"buf=$buf" "golangci-lint=$golangci" "ruff=$ruff" "mypy=$mypy"
}

from_source() {
	if ! python3 -m venv "$dir"; then
		echo "The Python linters need python3 with its venv module (Debian: python3-venv)." >&2
		return 1
	fi
	"$dir/bin/pip" install --quiet "ruff==$ruff" "mypy==$mypy"
	go install "github.com/bufbuild/buf/cmd/buf@v$buf"
	go install "github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$golangci"
}

if [ ! -e "$dir/complete" ]; then
	echo "Installing linters and generators in $dir"
	rm -rf "$dir"
	export GOBIN=$dir/bin
	if command -v micromamba >/dev/null; then prebuilt; else from_source; fi
	go install "google.golang.org/protobuf/cmd/protoc-gen-go@v$protobuf"
	go install "google.golang.org/grpc/cmd/protoc-gen-go-grpc@v$grpc"
	go install "golang.org/x/exp/cmd/apidiff@v$apidiff"
	touch "$dir/complete"
fi >&2
echo "$dir/bin"
