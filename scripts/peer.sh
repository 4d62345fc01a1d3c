#!/usr/bin/env bash
# Installs a pinned release of a peer's own Python package, once, and prints the Python that has it.
set -euo pipefail

companions=()
case "$*" in
harbor) version=0.25.0 ;;
agentdojo) version=0.1.35 ;;
inspect-ai) version=0.3.299 companions=(inspect-scout==0.6.2) ;;
*) echo "usage: $0 harbor|agentdojo|inspect-ai" >&2 && exit 2 ;;
esac

dir=${XDG_CACHE_HOME:-$HOME/.cache}/gauntlet/peer-$1-$version

# Tests of several packages may ask at once.
mkdir -p "$(dirname "$dir")"
exec 9>"$dir.lock"
python3 -c 'import fcntl; fcntl.flock(9, fcntl.LOCK_EX)'

if [ ! -e "$dir/complete" ]; then
	echo "Installing $1 $version in $dir"
	rm -rf "$dir"
	# Harbor needs Python 3.12, which Debian 12 lacks.
	if command -v micromamba >/dev/null; then
		micromamba create --quiet --yes --prefix "$dir" --override-channels --channel conda-forge python=3.12 pip
	else
		python3 -m venv "$dir"
	fi
	"$dir/bin/python" -m pip install --quiet --root-user-action ignore "$1==$version" "${companions[@]}"
	touch "$dir/complete"
fi >&2
echo "$dir/bin/python"
