// Package rig runs the real gauntlet binary for tests and benchmarks: single commands, and clusters of coordinators
// and workers, on loopback or each in its own network namespace. Whatever it starts ends with the test.
package rig

import (
	"cmp"
	"context"
	"encoding/json"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gauntlet-grid/gauntlet/internal/lib/backendtest"
	"github.com/gauntlet-grid/gauntlet/mocksvc"
)

// Timeout is how long the rig waits for anything. It is generous, because test machines are busy.
const Timeout = 3 * time.Minute

// DefaultBackend is the back end of a new rig. A package's TestMain may change it.
var DefaultBackend = backendtest.Usual()

// T is the part of testing.TB that the rig uses, so that a plain program can use it too.
type T interface {
	Helper()
	Logf(format string, args ...any)
	Fatalf(format string, args ...any)
	Failed() bool
	Cleanup(func())
	TempDir() string
	Context() context.Context
}

// Rig is a scratch folder in which commands run. Its fields may be changed before a command starts.
type Rig struct {
	T      T
	Dir    string
	Binary string
	// Backend runs the sandboxes of each command. Set it before making a cluster.
	Backend string
	// OCIRoot is the folder of the OCI back end.
	OCIRoot string
	// Env is added to each command's environment, which inherits no GAUNTLET_ variable or API key.
	Env []string
	// Stdin is what each command reads.
	Stdin string
}

// New returns a rig with an empty folder.
func New(t T) *Rig {
	t.Helper()
	binary, err := Binary()
	if err != nil {
		t.Fatalf("%v", err)
	}
	root := cmp.Or(os.Getenv(ociRootVariable), defaultOCIRoot)
	return &Rig{T: t, Dir: t.TempDir(), Binary: binary, Backend: DefaultBackend, OCIRoot: root}
}

// NewOn is like New, for a test that needs a particular back end.
func NewOn(t T, backend string) *Rig {
	t.Helper()
	r := New(t)
	r.Backend = backend
	return r
}

// EachBackend runs a test with a rig on each back end, in parallel with other tests.
func EachBackend(t *testing.T, test func(*testing.T, *Rig)) {
	t.Helper()
	backendtest.Each(t, func(t *testing.T) { test(t, NewOn(t, backendtest.Of(t))) })
}

// NeedContainers skips the test under -short, which in this project means "without containers". Otherwise a missing back end
// fails the test.
func NeedContainers(t *testing.T) {
	t.Helper()
	backendtest.Need(t, DefaultBackend)
}

// Long reports whether the long tests are wanted.
func Long() bool { return os.Getenv("GAUNTLET_LONG") != "" }

// Path names a file in the rig's folder.
func (r *Rig) Path(parts ...string) string {
	return filepath.Join(r.Dir, filepath.Join(parts...))
}

// Write makes a file in the rig's folder, with its parents, and returns its path.
func (r *Rig) Write(name, content string) string {
	r.T.Helper()
	path := r.Path(name)
	r.Check(os.MkdirAll(filepath.Dir(path), 0o755))
	r.Check(os.WriteFile(path, []byte(content), 0o644))
	return path
}

// Check ends the test on an error.
func (r *Rig) Check(err error) {
	r.T.Helper()
	if err != nil {
		r.T.Fatalf("%v", err)
	}
}

// Run runs gauntlet to its end.
func (r *Rig) Run(args ...string) Result {
	r.T.Helper()
	return r.Start(args...).Wait()
}

// Must runs gauntlet, requires exit status 0, and returns what it printed on stdout.
func (r *Rig) Must(args ...string) string {
	r.T.Helper()
	result := r.Run(args...)
	if result.Code != 0 {
		r.T.Fatalf("gauntlet %s: exit status %d\n%s%s", strings.Join(args, " "), result.Code, result.Stdout, result.Stderr)
	}
	return result.Stdout
}

// JSONLines runs a command with --json, as Must does, and decodes each line of its output.
func JSONLines[T any](r *Rig, args ...string) (values []T) {
	r.T.Helper()
	for line := range strings.Lines(r.Must(append(args, "--json")...)) {
		var value T
		r.Check(json.Unmarshal([]byte(line), &value))
		values = append(values, value)
	}
	return values
}

// Eventually waits until holds returns true, and returns how long that took.
func (r *Rig) Eventually(what string, holds func() bool) time.Duration {
	r.T.Helper()
	began := time.Now()
	for !holds() {
		waited := time.Since(began)
		if waited > Timeout {
			r.T.Fatalf("gave up waiting until %s", what)
		}
		time.Sleep(min(10*time.Millisecond+waited/20, 250*time.Millisecond))
	}
	return time.Since(began)
}

// Model serves a scripted model on loopback, and returns its base URL.
func (r *Rig) Model(script func(mocksvc.ModelRequest) mocksvc.ModelReply) string {
	r.T.Helper()
	return r.Serve("127.0.0.1", mocksvc.NewModel(script)) + "/v1"
}

// Serve serves HTTP on a free port of one of this process's addresses, and returns the URL.
func (r *Rig) Serve(ip string, handler http.Handler) string {
	r.T.Helper()
	listener, err := net.Listen("tcp", net.JoinHostPort(ip, "0"))
	r.Check(err)
	server := &http.Server{Handler: handler}
	go server.Serve(listener) //nolint:errcheck // It ends only when it is closed.
	r.T.Cleanup(func() { _ = server.Close() })
	return "http://" + listener.Addr().String()
}

func (r *Rig) environment() []string {
	inherited := slices.DeleteFunc(os.Environ(), func(entry string) bool {
		name, _, _ := strings.Cut(strings.ToUpper(entry), "=")
		return strings.HasPrefix(name, "GAUNTLET_") || strings.HasSuffix(name, "_API_KEY") || strings.HasSuffix(name, "_PROXY")
	})
	backend := []string{backendtest.Variable + "=" + r.Backend, ociRootVariable + "=" + r.OCIRoot}
	return slices.Concat(inherited, backend, r.Env)
}
