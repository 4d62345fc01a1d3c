#!/usr/bin/env bash
# Prints a folder whose src/ holds the source of the latest release, taken from git. The compatibility guards compare
# this checkout with it, and keep what they build from it in the same folder.
set -euo pipefail
cd "$(dirname "$0")/.."

# The latest release. Set this to the new release's commit after each release; nothing else names it.
readonly commit=103fa3826ec297e851aa516d18966e72bd4c9005

cache=${XDG_CACHE_HOME:-$HOME/.cache}/gauntlet
dir=$cache/release-$commit

if [ ! -d "$dir" ]; then
	# A shallow clone, as many CI systems make, lacks the commit until it is asked for.
	if ! git cat-file -e "$commit^{commit}" 2>/dev/null && ! git fetch --quiet --no-tags origin "$commit" >&2; then
		echo "The compatibility guards need the released commit $commit, which this checkout does not have." >&2
		echo "In a shallow clone, run 'git fetch --unshallow'. A copy with no git history cannot run them." >&2
		exit 1
	fi
	mkdir -p "$cache"
	partial=$(mktemp -d "$cache/partial-XXXXXX")
	trap 'rm -rf "$partial"' EXIT
	git archive --prefix "release-$commit/src/" "$commit" | tar -x -C "$partial"
	# The move fails if another process has just made the folder.
	mv "$partial/release-$commit" "$cache" 2>/dev/null || [ -d "$dir" ]
fi
echo "$dir"
