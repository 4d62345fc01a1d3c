#!/bin/sh
# Builds the gauntlet image for the engine's architecture: deploy/image.sh [TAG]
# FROM names another Debian 12 image to start from.
set -eu
cd "$(dirname "$0")/.."

tag=${1:-gauntlet}
from=${FROM:-debian:12-slim}
# On a machine that reaches no registry, scripts/setup.sh has built this base image from Debian's packages.
if [ -z "${FROM:-}" ] && docker image inspect gauntlet-debian:bookworm >/dev/null 2>&1; then
	from=gauntlet-debian:bookworm
fi

context=$(mktemp -d)
trap 'rm -rf "$context"' EXIT
scripts/release.sh binary "linux/$(docker version --format '{{.Server.Arch}}')" "$context/gauntlet"
cp deploy/Dockerfile "$context"
docker build --network host --build-arg "FROM=$from" --tag "$tag" "$context"
