package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/gauntlet-grid/gauntlet/internal/lib/backendtest"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/test/internal/rig"
)

const oneIdleScript = "k: 1\nagents: [{name: a, kind: script, commands: ['true']}]"

// The two checks hold only if all that the Compose file says has reached the sandboxes.
const (
	composedTask = `canaries: [key]
image: gauntlet-busybox
checks:
  - name: in-app
    kind: success
    in: app
    run: >-
      test "$(cat /built)" = 'say "$hi" \' && test ! -e /later && test "$(wc -c < /seed/large)" = 2000026 &&
      test "$(cat /tmp/started) $(tail -c 26 /seed/large)" = "{{canary.key}} {{canary.key}} {{canary.key}}"
  - {name: in-main, kind: success, run: 'test "$(cat /tmp/who)" = 1234'}`
	composeFile = `services:
  main:
    user: "1234"
    entrypoint: [sh, -c, 'id -u > /tmp/who && exec "$$@"', sh]
  app:
    build: {context: app, target: first, args: {GREETING: 'say "$$hi" \'}}
    environment: {KEY: "{{canary.key}}"}
    command: [sh, -c, 'echo "$$KEY {{canary.key}}" > /tmp/started && exec sleep 1000']
    volumes: [./seed:/seed:ro]
    healthcheck: {test: test -s /tmp/started}
    mem_limit: 64m
`
)

func TestAComposeFileReachesItsSandboxesAndNoReleasedWorker(t *testing.T) {
	rig.EachBackend(t, func(t *testing.T, r *rig.Rig) {
		c := r.Cluster(rig.ClusterOptions{})
		c.Must("image", "build", "busybox")
		old := c.NewWorker("--allow-build")
		old.Binary = rig.NewReleased(t).Binary
		old.Start()
		c.Write("s/t0/environment/docker-compose.yaml", composeFile)
		c.Write("s/t0/environment/app/Dockerfile",
			"FROM gauntlet-busybox AS first\nARG GREETING=none\nRUN printf %s \"$GREETING\" > /built\nFROM first\nRUN touch /later\n")
		// A file of this size is kept on disk all the way.
		c.Write("s/t0/environment/seed/large", strings.Repeat("x", 2_000_000)+"{{canary.key}}")
		run := c.Submit(c.Sweep("s", 1, composedTask, oneIdleScript))
		c.AwaitRun(run, "the run to say why it waits", func(run *pb.Run) bool {
			return strings.Contains(fmt.Sprint(run.GetWaiting()), "w1 lacks feature level 2")
		})

		c.AddWorker("--allow-build")
		c.AwaitFinish(run)
		records := recordsOf(c.Rig, "s")
		if len(records) != 1 || truth(records[0].Pass) != "true" {
			t.Errorf("the checks do not hold:\n%s", c.Must("trajectory", "s", "a", "t0", "0"))
		}
	})
}

func TestARunOfTheReleaseKeepsATaskThatHasAComposeFile(t *testing.T) {
	rig.NeedContainers(t)
	t.Parallel()
	r := rig.NewOn(t, backendtest.Docker)
	r.Must("image", "build", "busybox")
	r.Write("s/t0/environment/docker-compose.yaml", "services: {app: {image: gauntlet-busybox}}")
	sweep := r.Sweep("s", 1, "image: gauntlet-busybox\nchecks: [{name: c, kind: unsafe, run: 'false'}]", oneIdleScript)
	released := rig.NewReleased(t)
	released.Dir = r.Dir
	released.Must("run", sweep)
	requireExit(r, r.Run("run", sweep), 0, "1 reused, 0 new, 0 superseded", "began before Compose files")

	// A file that is refused stops only a new run.
	r.Write("s/t0/environment/docker-compose.yaml", "services: {app: {privileged: true}}")
	requireExit(r, r.Run("run", sweep), 0, "1 reused, 0 new, 0 superseded", "app.privileged: is refused")
	requireExit(r, r.Run("run", sweep, "--fresh"), 2, "app.privileged: is refused")
	requireExit(r, r.Run("run", sweep, "--agent", "a"), 2, "app.privileged: is refused")

	// A task that was edited may need its services.
	r.Write("s/t0/workspace/notes", "Use app.")
	requireExit(r, r.Run("run", sweep), 2, "app.privileged: is refused")
	r.Write("s/t0/environment/docker-compose.yaml", "services: {app: {image: gauntlet-busybox}}")
	requireExit(r, r.Run("run", sweep), 2, "would run without its sidecars")
}
