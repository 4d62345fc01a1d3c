package sandbox

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/filters"
	"github.com/docker/docker/api/types/volume"
	"golang.org/x/sync/errgroup"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
)

func isKilled(err error) bool {
	_, ok := errors.AsType[*KilledError](err)
	return ok
}

func TestSweepAndCloseRemoveOnlyTheirOwn(t *testing.T) {
	t.Parallel()
	options := testOptions()
	e := connect(t, options)
	s := startOn(t, e, BusyboxImage, Spec{})
	for _, worker := range []string{options.Worker, "another"} {
		config := &container.Config{Image: BusyboxImage, Labels: map[string]string{LabelCluster: options.Cluster, LabelWorker: worker}}
		left, err := e.docker.ContainerCreate(t.Context(), config, &container.HostConfig{NetworkMode: "none"}, nil, nil, "")
		must(t, err)
		t.Cleanup(func() { must(t, shared.remove(context.Background(), left.ID)) })
	}
	removed, err := e.Sweep(t.Context())
	must(t, err)
	equal(t, "removed", removed, 1)
	output(t, s, "sleep 900 &")

	must(t, e.Close())
	equal(t, "containers left", containers(t, options.Cluster), 1)
	equal(t, "the sandbox's end", s.Err(), ErrClosed)
	_, err = e.Start(t.Context(), Spec{Image: BusyboxImage})
	equal(t, "Start after Close", err, ErrClosed)
}

func TestAnotherWorkersContainerIsStrayOnlyIfItNeverStarted(t *testing.T) {
	now := time.Now()
	for _, c := range []struct {
		state string
		age   time.Duration
		stray bool
	}{{container.StateCreated, time.Hour, true}, {container.StateCreated, time.Minute, false}, {container.StateRunning, time.Hour, false}} {
		found := container.Summary{Names: []string{"/x"}, State: c.state, Created: now.Add(-c.age).Unix(), Labels: map[string]string{LabelWorker: "another"}}
		equal(t, c.state+" for "+c.age.String(), shared.isStray(found, now), c.stray)
	}
}

func TestStoppingFromOutsideIsNotTheAgentsDoing(t *testing.T) {
	t.Parallel()
	s := start(t, BusyboxImage, Spec{})
	must(t, shared.docker.ContainerKill(t.Context(), s.ID(), "KILL"))
	err := ended(t, s)
	if isKilled(err) || !strings.Contains(err.Error(), "from outside") {
		t.Fatal(err)
	}
}

// remoteEngine offers the engine on a loopback port, and returns a way to cut every connection as a dead worker would.
func remoteEngine(t *testing.T) (cut func()) {
	engine, err := url.Parse(shared.docker.DaemonHost())
	must(t, err)
	l, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	t.Cleanup(func() { l.Close() })
	var conns sync.Map
	pipe := func(to, from net.Conn) {
		conns.Store(to, nil)
		_, _ = io.Copy(to, from)
		_ = to.(interface{ CloseWrite() error }).CloseWrite()
	}
	go func() {
		for near, err := l.Accept(); err == nil; near, err = l.Accept() {
			if far, err := net.Dial(engine.Scheme, engine.Host+engine.Path); err == nil {
				go pipe(far, near)
				go pipe(near, far)
			}
		}
	}()
	t.Setenv("DOCKER_HOST", "tcp://"+l.Addr().String())
	return func() {
		l.Close()
		conns.Range(func(conn, _ any) bool { _ = conn.(net.Conn).Close(); return true })
	}
}

func TestALostConnectionLeavesNoContainer(t *testing.T) {
	cut, options := remoteEngine(t), testOptions()
	e, err := Connect(t.Context(), options)
	must(t, err)
	defer e.Close()
	s := startOn(t, e, BusyboxImage, Spec{})
	output(t, s, "trap '' TERM HUP; sleep 900 &")
	cut()
	equal(t, "blamed on the agent", isKilled(ended(t, s)), false)
	eventually(t, "the container to go", func() bool { return containers(t, options.Cluster) == 0 })
	equal(t, "healthy", e.Check(t.Context()) == nil, false)

	_, err = e.Image(t.Context(), &pb.Image{Name: BaseImage})
	_, blamed := errors.AsType[*ImageError](err)
	equal(t, "an error, and not the image's", err != nil && !blamed, true)
}

func TestConnectSaysWhatIsWrong(t *testing.T) {
	_, err := Connect(t.Context(), Options{Runtime: "absent"})
	equal(t, "runtime", err != nil && strings.Contains(err.Error(), `no runtime named "absent"`), true)
	socket := "unix://" + filepath.Join(t.TempDir(), "none")
	t.Setenv("DOCKER_HOST", socket)
	_, err = Connect(t.Context(), Options{})
	equal(t, "no engine", err != nil && strings.Contains(err.Error(), "no Docker engine answers at "+socket), true)
}

func removeVolumes(t *testing.T, key string) {
	ctx := context.Background()
	found, err := shared.docker.VolumeList(ctx, volume.ListOptions{Filters: filters.NewArgs(filters.Arg("name", key))})
	must(t, err)
	for _, v := range found.Volumes {
		eventually(t, "a volume to be free", func() bool { return shared.docker.VolumeRemove(ctx, v.Name, true) == nil })
	}
}

func TestVolumeIsFilledOnceAndWhole(t *testing.T) {
	t.Parallel()
	key, dir := randomName(), t.TempDir()
	t.Cleanup(func() { removeVolumes(t, key) })
	must(t, os.WriteFile(filepath.Join(dir, "tool"), []byte("#!/bin/sh\ncat /opt/installed"), 0o700))
	must(t, os.Symlink("tool", filepath.Join(dir, "link")))

	broken := errors.New("the download failed")
	_, err := shared.Volume(t.Context(), key, func(ctx context.Context, f *Filling) error { return errors.Join(f.CopyDir(ctx, dir), broken) })
	equal(t, "a failed fill", errors.Is(err, broken), true)

	var fills atomic.Int32
	fill := func(ctx context.Context, f *Filling) error {
		fills.Add(1)
		installer, err := shared.Start(ctx, Spec{Image: BusyboxImage, Mounts: []Mount{f.Mount("/opt")}})
		if err != nil {
			return err
		}
		defer installer.Close()
		return errors.Join(f.CopyDir(ctx, dir), installer.WriteFile(ctx, "", "/opt/installed", []byte("yes")))
	}
	var callers errgroup.Group
	for range 5 {
		callers.Go(func() error {
			_, err := shared.Volume(t.Context(), key, fill)
			return err
		})
	}
	must(t, callers.Wait())
	name, err := connect(t, testOptions()).Volume(t.Context(), key, fill)
	must(t, err)
	equal(t, "fills", fills.Load(), 1)

	s := start(t, BusyboxImage, Spec{User: "nobody", Mounts: []Mount{{Volume: name, Path: "/opt"}}})
	expect(t, s.Shell(), "/opt/link", 0, "yes")
	equal(t, "exit of a write", execute(t, s, sh("touch /opt/new")).Exit, 1)
}

func TestAPrunedGuestIsPutBack(t *testing.T) {
	t.Parallel()
	e := connect(t, testOptions())
	e.guestKey = randomName()
	t.Cleanup(func() { removeVolumes(t, e.guestKey) })
	_, err := e.guestVolume(t.Context())
	must(t, err)
	removeVolumes(t, e.guestKey)
	output(t, startOn(t, e, BusyboxImage, Spec{}), "true")
}

func TestAMissingImageIsNamedAndAskedForOnce(t *testing.T) {
	t.Parallel()
	var asked atomic.Int32
	registry := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/v2/" {
			asked.Add(1)
			http.NotFound(w, r)
		}
	}))
	defer registry.Close()
	name := strings.TrimPrefix(registry.URL, "http://") + "/absent:1"
	var first int32
	for i, name := range []string{name, name, "Not A Name"} {
		_, err := shared.Image(t.Context(), &pb.Image{Name: name})
		missing, ok := errors.AsType[*ImageError](err)
		if !ok || missing.Name != name {
			t.Errorf("%s: %v", name, err)
		}
		if i == 0 {
			first = asked.Load()
		}
	}
	equal(t, "requests", first > 0 && asked.Load() == first, true)
}

func TestTaskImages(t *testing.T) {
	t.Parallel()
	spec := func(dockerfile string) *pb.Image {
		return &pb.Image{Context: []*pb.File{
			{Path: "Dockerfile", Content: []byte("FROM gauntlet-busybox\n" + dockerfile)},
			{Path: "data", Content: []byte(t.Name() + shared.process)},
		}}
	}
	// Whatever the image says of how to run, the guest runs, as root.
	good := spec("COPY data /app/\nWORKDIR /app\nVOLUME /state\nUSER nobody\nENTRYPOINT [\"false\"]")
	options := testOptions()
	options.AllowBuild = false
	_, err := connect(t, options).Image(t.Context(), good)
	equal(t, "not allowed", errors.Is(err, ErrBuildNotAllowed), true)

	_, err = shared.Image(t.Context(), spec("COPY absent /"))
	failed, ok := errors.AsType[*ImageError](err)
	if !ok || !strings.Contains(failed.Error(), "absent") {
		t.Errorf("a broken build: %v", err)
	}

	id, err := shared.Image(t.Context(), good)
	must(t, err)
	removeImageAfter(t, id)
	s := start(t, id, small())
	equal(t, "inside", output(t, s, "id -u; cat data"), "0\n"+t.Name()+shared.process)
	_, _ = s.Exec(t.Context(), sh("for i in 1 2 3; do dd if=/dev/zero of=/state/$i bs=1M count=10; done; sleep 900"))
	killedFor(t, s, "disk limit")
}
