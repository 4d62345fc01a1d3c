// Package sandbox runs each attempt in a fresh container that has no network but loopback.
//
// The container's first process is the guest, and all that the worker does in a sandbox is a call to it over the
// container's standard input and output. So an attempt costs three calls to the engine (create, attach, start) however
// many commands it runs, and when the worker's connection closes, for any reason, the container ends and is removed.
package sandbox

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/docker/docker/api/types/filters"
	"github.com/docker/docker/client"
	"github.com/rs/zerolog"

	"github.com/gauntlet-grid/gauntlet/worker/internal/guest"
)

// The labels on every container.
const (
	LabelCluster = "gauntlet.cluster"
	LabelWorker  = "gauntlet.worker"
	LabelAttempt = "gauntlet.attempt"
	// labelProcess tells one Engine's containers from those of an earlier life of the same worker.
	labelProcess = "gauntlet.process"
)

// enginePatience bounds a call to the engine that should be quick.
const enginePatience = 2 * time.Minute

// Options configure an Engine.
type Options struct {
	// Cluster and Worker label containers. They decide what Sweep removes.
	Cluster, Worker string
	// Runtime names an OCI runtime other than the engine's default.
	Runtime string
	// AllowBuild permits building tasks' Dockerfiles, which run with a network.
	AllowBuild bool
	Log        zerolog.Logger
}

// Info describes an engine.
type Info struct {
	Name, Version, OS string
	// Arch is in the form of GOARCH.
	Arch string
	// Cgroup is "1" or "2".
	Cgroup string
	CPUs   int
	Memory int64
	// Warnings name the limits that this engine cannot enforce.
	Warnings []string
}

// Engine is a connection to a Docker engine. It is safe for concurrent use.
type Engine struct {
	docker      *client.Client
	options     Options
	info        Info
	limitCPU    bool
	remapsUsers bool
	process     string
	guestKey    string
	// skew is how far the engine's clock is ahead of ours.
	skew time.Duration

	// ctx ends when the engine is closed. Work that several callers share runs under it, and not under any of theirs.
	ctx  context.Context
	stop context.CancelFunc
	// starting bounds simultaneous starts. More would finish no sooner in all, and each of them later.
	starting chan struct{}
	images   memo
	volumes  memo
	disk     diskWatch

	mu     sync.Mutex
	closed bool
	live   map[string]*Sandbox // by container name
	held   map[string]bool     // other containers and volumes that Sweep must leave
	busy   sync.WaitGroup
}

// Connect finds the engine as the docker command does.
func Connect(ctx context.Context, options Options) (*Engine, error) {
	docker, err := newClient(ctx)
	if err != nil {
		return nil, err
	}
	e := &Engine{
		docker:  docker,
		options: options,
		process: randomName(),
		live:    map[string]*Sandbox{},
		held:    map[string]bool{},
	}
	if err := e.describe(ctx); err != nil {
		return nil, errors.Join(err, docker.Close())
	}
	e.guestKey = "guest-" + guest.Version(e.info.Arch)
	e.starting = make(chan struct{}, max(8, 2*e.info.CPUs))
	e.ctx, e.stop = context.WithCancel(context.WithoutCancel(ctx))
	e.busy.Go(e.watchDisk)
	e.busy.Go(e.watchPauses)
	return e, nil
}

func newClient(ctx context.Context) (*client.Client, error) {
	opts := []client.Opt{client.FromEnv}
	host := os.Getenv(client.EnvOverrideHost)
	if _, err := os.Stat("/var/run/docker.sock"); host == "" && (err != nil || os.Getenv("DOCKER_CONTEXT") != "") {
		// Docker Desktop, Colima and rootless engines say where they are in a context, which only the command reads.
		out, _ := exec.CommandContext(ctx, "docker", "context", "inspect", "--format", "{{.Endpoints.docker.Host}}").Output()
		host = strings.TrimSpace(string(out))
		if host != "" {
			opts = append(opts, client.WithHost(host))
		}
	}
	if strings.HasPrefix(host, "ssh://") {
		return nil, fmt.Errorf("the Docker engine at %s is reached by ssh: forward its socket with ssh -L, and name that in DOCKER_HOST", host)
	}
	docker, err := client.NewClientWithOpts(opts...)
	if err != nil {
		return nil, fmt.Errorf("find the Docker engine: %w", err)
	}
	return docker, nil
}

func (e *Engine) describe(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	ping, err := e.docker.Ping(ctx)
	if err != nil {
		return fmt.Errorf("no Docker engine answers at %s (start one, run scripts/setup.sh, or set DOCKER_HOST): %w", e.docker.DaemonHost(), err)
	}
	e.docker.NegotiateAPIVersionPing(ping)
	info, err := e.docker.Info(ctx)
	if err != nil {
		return fmt.Errorf("ask the Docker engine about itself: %w", err)
	}
	if info.OSType != "linux" {
		return fmt.Errorf("the Docker engine runs %s containers, and sandboxes need Linux ones", info.OSType)
	}
	_, ok := info.Runtimes[e.options.Runtime]
	if !ok && e.options.Runtime != "" {
		return fmt.Errorf("the Docker engine has no runtime named %q", e.options.Runtime)
	}
	if now, err := time.Parse(time.RFC3339Nano, info.SystemTime); err == nil {
		e.skew = time.Until(now)
	}
	e.limitCPU = info.CPUCfsQuota
	e.remapsUsers = slices.Contains(info.SecurityOptions, "name=userns")
	e.info = Info{
		Name:    "Docker",
		Version: info.ServerVersion,
		OS:      info.OperatingSystem,
		Arch:    strings.NewReplacer("x86_64", "amd64", "aarch64", "arm64").Replace(info.Architecture),
		Cgroup:  info.CgroupVersion,
		CPUs:    info.NCPU,
		Memory:  info.MemTotal,
	}
	for _, limit := range []struct {
		name     string
		enforced bool
	}{{"memory", info.MemoryLimit}, {"processes", info.PidsLimit}, {"CPU", info.CPUCfsQuota}} {
		if !limit.enforced {
			warning := "the Docker engine cannot limit " + limit.name
			e.info.Warnings = append(e.info.Warnings, warning)
			e.options.Log.Warn().Msg(warning)
		}
	}
	return nil
}

// Info is what the engine said of itself at Connect.
func (e *Engine) Info() Info { return e.info }

// Check reports whether the engine answers and has disk space.
func (e *Engine) Check(ctx context.Context) error {
	if err := e.ping(ctx); err != nil || !e.disk.isLow() {
		return err
	}
	// Only a container can see the engine's disk, and there may be none. Start takes a new reading.
	image, err := e.emptyImage(ctx)
	if err != nil {
		return err
	}
	probe, err := e.Start(ctx, Spec{Attempt: "disk-probe", Image: image})
	if err == nil {
		probe.Close()
	}
	return err
}

func (e *Engine) ping(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	if _, err := e.docker.Ping(ctx); err != nil {
		return fmt.Errorf("the Docker engine does not answer: %w", err)
	}
	return nil
}

// background runs work that Close waits for, unless the engine is closed.
func (e *Engine) background(work func()) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.closed {
		return ErrClosed
	}
	e.busy.Go(work)
	return nil
}

// hold keeps Sweep away from a container or volume, from before it is created.
func (e *Engine) hold(name string) (release func()) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.held[name] = true
	return func() {
		e.mu.Lock()
		defer e.mu.Unlock()
		delete(e.held, name)
	}
}

func (e *Engine) inUse(name string) bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.live[name] != nil || e.held[name]
}

func (e *Engine) sandboxes() []*Sandbox {
	e.mu.Lock()
	defer e.mu.Unlock()
	all := make([]*Sandbox, 0, len(e.live))
	for _, s := range e.live {
		all = append(all, s)
	}
	return all
}

func (e *Engine) labels(attempt string) map[string]string {
	return map[string]string{
		LabelCluster: e.options.Cluster,
		LabelWorker:  e.options.Worker,
		LabelAttempt: attempt,
		labelProcess: e.process,
	}
}

// labelled makes a filter from names and values in turn.
func labelled(pairs ...string) filters.Args {
	args := filters.NewArgs()
	for i := 0; i < len(pairs); i += 2 {
		args.Add("label", pairs[i]+"="+pairs[i+1])
	}
	return args
}

func randomName() string { return strings.ToLower(rand.Text()[:16]) }
