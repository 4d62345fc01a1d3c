package sandbox

import (
	"context"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/docker/docker/api/types/container"
	"github.com/rs/zerolog"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
)

// shared is the real engine. Without one the tests fail.
var shared *Engine

const patience = 90 * time.Second

func TestMain(m *testing.M) {
	var err error
	shared, err = Connect(context.Background(), testOptions())
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	code := m.Run()
	if err := shared.Close(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		code = 1
	}
	os.Exit(code)
}

func testOptions() Options {
	return Options{Cluster: "test-" + randomName(), Worker: "worker", AllowBuild: true, Log: zerolog.Nop()}
}

func connect(t testing.TB, options Options) *Engine {
	t.Helper()
	e, err := Connect(t.Context(), options)
	must(t, err)
	t.Cleanup(func() { must(t, e.Close()) })
	return e
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func start(t testing.TB, image string, spec Spec) *Sandbox {
	t.Helper()
	return startOn(t, shared, image, spec)
}

func startOn(t testing.TB, e *Engine, image string, spec Spec) *Sandbox {
	t.Helper()
	var err error
	spec.Attempt = t.Name()
	spec.Image, err = e.Image(t.Context(), &pb.Image{Name: image})
	must(t, err)
	s, err := e.Start(t.Context(), spec)
	must(t, err)
	t.Cleanup(s.Close)
	return s
}

// eachShell runs a test with bash, and with the two usual kinds of sh.
func eachShell(t *testing.T, test func(t *testing.T, s *Sandbox)) {
	t.Parallel()
	for shell, image := range map[string]string{"bash": BaseImage, "dash": BaseImage, "ash": BusyboxImage} {
		t.Run(shell, func(t *testing.T) {
			t.Parallel()
			s := start(t, image, Spec{})
			if shell == "dash" {
				must(t, s.Remove(t.Context(), "/usr/bin/bash"))
			}
			test(t, s)
		})
	}
}

func sh(script string) Command {
	return Command{Argv: []string{"/bin/sh", "-c", script}, Combine: true, Timeout: patience}
}

func execute(t testing.TB, s *Sandbox, c Command) Result {
	t.Helper()
	r, err := s.Exec(t.Context(), c)
	must(t, err)
	return r
}

// output runs a script that must succeed.
func output(t testing.TB, s *Sandbox, script string) string {
	t.Helper()
	r := execute(t, s, sh(script))
	if r.Exit != 0 {
		t.Fatalf("%s: exit %d: %s", script, r.Exit, r.Stdout)
	}
	return strings.TrimSpace(string(r.Stdout))
}

func runIn(t testing.TB, session *Session, text string, timeout time.Duration) Result {
	t.Helper()
	r, err := session.Run(t.Context(), text, timeout)
	must(t, err)
	return r
}

// expect runs text in a session, and compares its status and all of its output.
func expect(t testing.TB, session *Session, text string, exit int, want string) {
	t.Helper()
	r := runIn(t, session, text, patience)
	if r.Exit != exit || string(r.Stdout) != want || r.TimedOut || r.Restarted {
		t.Fatalf("%s\ngot exit %d, %q, timed out %t, restarted %t\nwant exit %d, %q", text, r.Exit, r.Stdout, r.TimedOut, r.Restarted, exit, want)
	}
}

func equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("still waiting for %s", what)
		}
	}
}

func ended(t testing.TB, s *Sandbox) error {
	t.Helper()
	eventually(t, "the sandbox to end", func() bool { return s.Err() != nil })
	return s.Err()
}

// sleepers counts the live processes that run "sleep seconds".
func sleepers(t testing.TB, s *Sandbox, seconds int) int {
	t.Helper()
	commands := output(t, s, `cat /proc/[0-9]*/cmdline 2>/dev/null; true`)
	return strings.Count(commands, fmt.Sprintf("sleep\x00%d\x00", seconds))
}

func containers(t testing.TB, cluster string) int {
	t.Helper()
	found, err := shared.docker.ContainerList(t.Context(), container.ListOptions{All: true, Filters: labelled(LabelCluster, cluster)})
	must(t, err)
	return len(found)
}
