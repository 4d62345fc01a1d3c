#!/bin/sh
# Tests compose.yaml: starts the cluster, adds a worker and kills the leader during a run, and checks that no attempt
# is lost. The script needs Linux and the image from image.sh. Set COMPOSE to use another Compose command.
set -eu
cd "$(dirname "$0")"

repeats=36
CREDENTIALS=$(mktemp -d)
export CREDENTIALS
compose() { ${COMPOSE:-docker compose} --project-name gauntlet-check "$@"; }
gauntlet() {
	docker run --rm --network host --user "$(id -u)" --volume "$CREDENTIALS:/check" --workdir /check \
		--env GAUNTLET_COORDINATOR=127.0.0.1:7401,127.0.0.1:7402,127.0.0.1:7403 --env GAUNTLET_CREDENTIALS=admin.pem \
		"${GAUNTLET_IMAGE:-gauntlet}" "$@"
}
# await COUNT PATTERN ARGS... waits until the output of `gauntlet ARGS...` matches PATTERN at least COUNT times.
await() {
	count=$1
	pattern=$2
	shift 2
	for _ in $(seq 120); do
		matches=$(gauntlet "$@" | grep -Eo "$pattern" | wc -l)
		if [ "$matches" -ge "$count" ]; then
			return 0
		fi
		sleep 1
	done
	compose logs >&2
	echo "gave up waiting for $count of $pattern from gauntlet $*" >&2
	exit 1
}
trap 'compose down --volumes --timeout 30; rm -rf "$CREDENTIALS"' EXIT

gauntlet credentials init /check
mkdir "$CREDENTIALS/task"
cat >"$CREDENTIALS/task/task.yaml" <<'YAML'
prompt: Leave a file.
image: gauntlet-busybox
checks: [{name: left, kind: success, run: test -f left}]
YAML
cat >"$CREDENTIALS/sweep.yaml" <<YAML
name: check
tasks: [./task]
k: $repeats
agents: [{name: script, kind: script, commands: ["sleep 5; touch left"]}]
YAML

compose up --detach --scale worker=2
await 3 '"voter": ?true' cluster status --json
await 2 '"state": ?"ready"' cluster status --json
gauntlet submit sweep.yaml
await 1 '"status":"running"' attempts check --json
compose up --detach --no-recreate --scale worker=3
leader=$(gauntlet cluster status --json | sed -n 's/.*"leader": \{0,1\}"127.0.0.1:740\([123]\)".*/\1/p')
compose kill "coordinator$leader"
gauntlet wait check

records=$(gauntlet attempts check --json)
passed=$(echo "$records" | grep -c '"pass":true')
total=$(echo "$records" | wc -l)
workers=$(echo "$records" | grep -o '"worker":"[^"]*"' | sort -u | wc -l)
echo "$passed of $total attempts passed, on $workers workers"
[ "$passed" -eq "$repeats" ] && [ "$total" -eq "$repeats" ]
