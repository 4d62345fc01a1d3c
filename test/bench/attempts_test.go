package bench

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/docker/docker/api/types/container"
	docker "github.com/docker/docker/client"
	"golang.org/x/sync/errgroup"

	"github.com/gauntlet-grid/gauntlet/mocksvc"
	"github.com/gauntlet-grid/gauntlet/test/internal/rig"
)

const (
	shellSteps = 20
	stepCheck  = "test -s log"
	tinyImage  = "gauntlet-busybox"
)

func stepCommand(step int) string { return fmt.Sprintf("echo %d >> log", step) }

// takeSteps is a model that runs shellSteps commands, then stops.
func takeSteps(q mocksvc.ModelRequest) mocksvc.ModelReply {
	if q.Step() < shellSteps {
		return q.Shell(stepCommand(q.Step()))
	}
	return mocksvc.ModelReply{Text: "Done."}
}

func writeStepSweep(r *rig.Rig, url string, attempts int) {
	r.Write("steps/task.yaml", fmt.Sprintf(
		"prompt: Count.\nimage: %s\nlimits: {memory: 64MiB}\nchecks: [{name: logged, kind: success, run: %s}]\n", tinyImage, stepCheck))
	r.Write("sweep.yaml", fmt.Sprintf("name: steps\ntasks: [./steps]\nrepeats: %d\nagents: [{name: a, kind: builtin, model: m}]\n"+
		"models: {m: {api: openai, model: scripted, base_url: %s}}\n", attempts, url))
}

func requirePassed(r *rig.Rig, attempts int) {
	passed := strings.Count(r.Must("attempts", "steps", "--json"), `"pass":true`)
	if passed != attempts {
		r.T.Fatalf("%d of %d attempts passed", passed, attempts)
	}
}

// BenchmarkAttempts times a whole `gauntlet run`, from the start of the process to its exit. The bare engine is timed
// before and after it, since a machine's speed drifts.
func BenchmarkAttempts(b *testing.B) {
	const attempts = 200
	slots := 4 * runtime.NumCPU() // A worker's default, and the same for both baselines.
	r := rig.New(b)
	url := r.Model(takeSteps)
	writeStepSweep(r, url, 1)
	r.Must("run", "sweep.yaml", "--data", "warm-up") // Builds the guest, as only a machine's first run has to.
	writeStepSweep(r, url, attempts)
	engine, err := docker.NewClientWithOpts(docker.FromEnv, docker.WithAPIVersionNegotiation())
	r.Check(err)
	defer engine.Close()
	bare := func(ctx context.Context) error { return bareContainer(ctx, engine) }

	before := timeEach(r, attempts/2, slots, bare)
	began := time.Now()
	r.Must("run", "sweep.yaml", "--slots", fmt.Sprint(slots))
	ours := attempts / time.Since(began).Seconds()
	ceiling := attempts / (before + timeEach(r, attempts/2, slots, bare)).Seconds()
	const fewer = 24
	baseline := fewer / timeEach(r, fewer, slots, execEachCommand).Seconds()
	requirePassed(r, attempts)

	b.ReportMetric(0, "ns/op")
	b.ReportMetric(ours, "attempts/s")
	b.Logf("%.2f attempts/s: %.1f times docker exec at %.2f (target 8), %.0f%% of the bare engine at %.2f (target 70%%)",
		ours, ours/baseline, baseline, 100*ours/ceiling, ceiling)
}

func timeEach(r *rig.Rig, count, slots int, do func(context.Context) error) time.Duration {
	var group errgroup.Group
	group.SetLimit(slots)
	began := time.Now()
	for range count {
		group.Go(func() error { return do(r.T.Context()) })
	}
	r.Check(group.Wait())
	return time.Since(began)
}

// bareContainer is the least that an engine must do for an attempt.
func bareContainer(ctx context.Context, engine *docker.Client) error {
	created, err := engine.ContainerCreate(ctx,
		&container.Config{Image: tinyImage, Cmd: []string{"true"}, NetworkDisabled: true},
		&container.HostConfig{NetworkMode: "none", LogConfig: container.LogConfig{Type: "none"}}, nil, nil, "")
	if err != nil {
		return err
	}
	exited, failed := engine.ContainerWait(ctx, created.ID, container.WaitConditionNextExit)
	err = engine.ContainerStart(ctx, created.ID, container.StartOptions{})
	if err == nil {
		select {
		case <-exited:
		case err = <-failed:
		}
	}
	return errors.Join(err, engine.ContainerRemove(ctx, created.ID, container.RemoveOptions{Force: true}))
}

// execEachCommand is an attempt as harnesses that drive the Docker CLI run it, with no model and nothing recorded.
func execEachCommand(ctx context.Context) (err error) {
	out, err := exec.CommandContext(ctx, "docker", "run", "--detach", "--network", "none", tinyImage, "sleep", "600").Output()
	if err != nil {
		return err
	}
	id := strings.TrimSpace(string(out))
	defer func() { err = errors.Join(err, exec.Command("docker", "rm", "--force", id).Run()) }()
	for step := range shellSteps {
		if err := exec.CommandContext(ctx, "docker", "exec", id, "sh", "-c", stepCommand(step)).Run(); err != nil {
			return err
		}
	}
	return exec.CommandContext(ctx, "docker", "exec", id, "sh", "-c", stepCheck).Run()
}
