#!/usr/bin/env bash
# Makes this machine ready to run Gauntlet, or with "test" to run its tests. Running it again does only what is missing.
#
# It uses the Docker engine that is there, and never changes a running one. On Debian it installs and starts what is
# missing, asking first unless it is root. Elsewhere it says what to install.
set -euo pipefail
cd "$(dirname "$0")/.."
PATH=$PATH:/usr/local/go/bin:/usr/local/sbin:/usr/sbin:/sbin

readonly socket=/var/run/docker.sock engine_log=/var/log/gauntlet-dockerd.log
# Sandboxes have no network, so an engine with none of its own will do.
readonly without_network=(--bridge=none --iptables=false --ip-forward=false --ip-masq=false)

say() { printf 'setup: %s\n' "$*" >&2; }
fail() { say "$@" && exit 1; }
has() { command -v "$1" >/dev/null; }
is_root() { [ "$(id -u)" = 0 ]; }
is_debian() { [ -f /etc/debian_version ] && has apt-get; }
as_root() { if is_root; then "$@"; else sudo env "PATH=$PATH" "$@"; fi; }

# announce says what is about to be done as root, and asks unless this is root.
announce() {
	if is_root; then
		say "going to $1"
		return
	fi
	local answer
	{ has sudo && [ -t 0 ]; } || fail "need to $1. Do that yourself, or run $0 as root, or in a terminal with sudo."
	read -r -p "setup: $1, with sudo? [y/N] " answer || true
	case $answer in
	[yY] | [yY][eE][sS]) ;;
	*) fail "stopped, since you said no" ;;
	esac
}

install_packages() {
	[ $# -gt 0 ] || return 0
	is_debian || fail "please install these, or this system's equivalents, and run this again: $*"
	announce "install Debian's packages $*"
	# One source that does not answer is no reason to stop.
	as_root apt-get update -qq >&2 || say "could not update every package list"
	as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends -o DPkg::Lock::Timeout=300 "$@" >&2
}

# missing takes pairs of the form command:package, and prints the packages whose command is absent.
missing() {
	local pair
	for pair; do has "${pair%%:*}" || echo "${pair#*:}"; done
}

bootstrap_packages() {
	missing mmdebstrap:mmdebstrap
	is_root || missing newuidmap:uidmap
}

test_packages() {
	missing make:make git:git gcc:gcc npm:npm curl:curl python3:python3 pdftotext:poppler-utils
	# This is the smallest set with both pdflatex and booktabs.
	kpsewhich booktabs.sty >/dev/null 2>&1 || echo texlive-latex-recommended
	if [ "$(uname -s)" = Linux ]; then
		missing ip:iproute2 nft:nftables unshare:util-linux crun:crun
		has chromium-browser || has google-chrome || missing chromium:chromium
	fi
	if is_debian; then
		[ -f /usr/include/stdlib.h ] || echo libc6-dev
		has micromamba || python3 -c 'import ensurepip' 2>/dev/null || echo python3-venv
	fi
}

engine_packages() {
	echo docker.io
	# From Debian 13 the client is a package of its own.
	has docker || [ "$(cut -d. -f1 /etc/debian_version)" = 12 ] || grep -qsx ID=ubuntu /etc/os-release || echo docker-cli
	# Where the kernel has AppArmor, the engine starts no container without its parser.
	[ ! -d /sys/kernel/security/apparmor ] || missing apparmor_parser:apparmor
	is_root || missing setfacl:acl
	bootstrap_packages
}

# Having the docker command says nothing about an engine, and an engine can be there without the command.
engine_answers() {
	if has docker; then
		docker version >/dev/null 2>&1
	else
		[ -n "${DOCKER_HOST:-}" ] || { [ -w $socket ] && engine_runs; }
	fi
}

engine_runs() { grep -qsx dockerd /proc/[0-9]*/comm; }

# await_engine waits for an engine that is starting, and gives up as soon as its process has gone.
await_engine() {
	local tries
	for ((tries = 0; tries < 300; tries++)); do
		sleep 0.3
		if "$@" docker version >/dev/null 2>&1; then return 0; fi
		[ $tries -lt 3 ] || engine_runs || return 1
	done
	return 1
}

start_engine() {
	if [ -d /run/systemd/system ] && systemctl cat docker.service >/dev/null 2>&1; then
		as_root systemctl start docker && await_engine as_root && return
		as_root systemctl stop docker.socket docker.service
		say "the docker service cannot start"
	fi
	# A machine with no service manager is usually a container or a CI host. Its firewall is not ours to change, and a
	# default engine often cannot start there at all.
	say "starting, detached: dockerd ${without_network[*]}"
	# shellcheck disable=SC2016 # The inner shell expands these.
	as_root bash -c 'cd / && for fd in {3..20}; do eval "exec $fd>&-"; done; setsid dockerd "$@" </dev/null >>"$0" 2>&1 &' \
		$engine_log "${without_network[@]}"
	await_engine as_root && return
	as_root tail -n 5 $engine_log >&2
	fail "the Docker engine did not start: see $engine_log"
}

let_user_in() {
	engine_answers && return
	announce "add $(id -un) to the docker group, whose members can act as root"
	as_root usermod -aG docker "$(id -un)"
	# The group counts only from the next login.
	as_root setfacl -m "user:$(id -un):rw" $socket || fail "log in again, and run this once more"
}

ensure_engine() {
	engine_answers && return
	[ -z "${DOCKER_HOST:-}" ] || fail "no Docker engine answers at DOCKER_HOST=$DOCKER_HOST"
	[ "$(uname -s)" != Darwin ] || fail "no Docker engine answers. Install or start Docker Desktop, Colima or OrbStack, and run this again."
	if engine_runs; then
		[ ! -S $socket ] || [ -w $socket ] ||
			fail "a Docker engine runs, but you may not use it. Run 'sudo usermod -aG docker $(id -un)', and log in again."
		await_engine && return
		engine_runs && fail "a Docker engine runs but does not answer. 'docker version' says why."
	fi
	is_debian || fail "no Docker engine answers. Install Docker Engine from your distribution, start it, and run this again."
	# shellcheck disable=SC2046 # Package names have no spaces.
	has dockerd || install_packages $(engine_packages)
	# Installing starts it, where there is a service manager.
	if ! { engine_runs && await_engine as_root; }; then
		announce "start the Docker engine"
		start_engine
	fi
	let_user_in
}

build_images() {
	bin/gauntlet image build "$@" && return
	# With no registry, images are made from Debian's packages, which takes one more tool.
	local packages
	packages=$(bootstrap_packages)
	{ is_debian && [ -n "$packages" ]; } || exit 1
	# shellcheck disable=SC2086 # Package names have no spaces.
	install_packages $packages
	bin/gauntlet image build "$@"
}

main() {
	local images=(gauntlet-base gauntlet-browser) # The demo uses both.
	case "$*" in
	"") ;;
	test) images+=(gauntlet-busybox gauntlet-workstation) ;;
	*) say "usage: $0 [test]" && exit 2 ;;
	esac
	has go || fail "Go is not on the PATH. Install it, and run this again."
	ensure_engine
	# shellcheck disable=SC2046 # Package names have no spaces.
	[ "$*" != test ] || install_packages $(test_packages)
	[ -x bin/gauntlet ] || say "building bin/gauntlet, which takes a few minutes the first time"
	# The compiler seldom lives long enough to need its garbage collected.
	GOGC=off GOMEMLIMIT=1GiB go build -o bin/gauntlet ./cmd/gauntlet
	build_images "${images[@]}"
}

main "$@"
