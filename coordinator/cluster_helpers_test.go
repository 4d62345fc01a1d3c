package coordinator_test

import (
	"context"
	"crypto/rand"
	"errors"
	"flag"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/rs/zerolog"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/testing/protocmp"

	"github.com/gauntlet-grid/gauntlet/client"
	"github.com/gauntlet-grid/gauntlet/coordinator"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/creds"
	"github.com/gauntlet-grid/gauntlet/shared/dial"
)

const waitTimeout = 2 * time.Minute

func TestMain(m *testing.M) {
	// These tests mostly wait for timers, so more of them can run at once than there are CPUs. The command line overrides this.
	_ = flag.Set("test.parallel", "8")
	os.Exit(m.Run())
}

// cluster is real members in this process, and an admin's client.
type cluster struct {
	*client.Client
	t       *testing.T
	secrets string
	ttl     time.Duration
	members []*member
}

type member struct {
	*coordinator.Member
	config coordinator.Config
}

// prepare makes credentials, and starts nothing. Leases are so long that only a test that asks sees one expire.
func prepare(t *testing.T) *cluster {
	c := &cluster{t: t, secrets: t.TempDir(), ttl: time.Hour}
	check(t, creds.Init(c.secrets))
	return c
}

func newCluster(t *testing.T, size int) *cluster {
	t.Parallel()
	return prepare(t).grow(size)
}

func (c *cluster) grow(by int) *cluster {
	for range by {
		c.add(filepath.Join(c.t.TempDir(), "data"))
	}
	c.awaitVoters(len(c.members))
	// A client learns of new members only now and then, so the one that was given the first alone might not outlive it.
	c.Client = c.as(creds.File(c.secrets, creds.Admin))
	return c
}

func (c *cluster) config(data string) coordinator.Config {
	log := zerolog.New(zerolog.NewTestWriter(c.t)).Level(zerolog.InfoLevel).With().Timestamp().Logger()
	return coordinator.Config{
		Data: data, Listen: "127.0.0.1:0", Credentials: c.credentials(creds.Coordinator),
		Bootstrap: len(c.members) == 0, Join: c.addresses(), LeaseTTL: c.ttl, Log: log,
	}
}

func (c *cluster) add(data string) *member {
	m := &member{config: c.config(data)}
	c.start(m)
	m.config.Listen = m.Addr()
	c.members = append(c.members, m)
	if len(c.members) == 1 {
		c.Client = c.as(creds.File(c.secrets, creds.Admin))
	}
	return m
}

func (c *cluster) start(m *member) {
	c.t.Helper()
	started, err := coordinator.Start(c.t.Context(), m.config)
	check(c.t, err)
	m.Member = started
	c.t.Cleanup(func() { _ = started.Close() }) // Tests that care why a member stopped ask it.
}

// awaitStop gives the cause with which the member stops by itself.
func (m *member) awaitStop(t *testing.T) error {
	t.Helper()
	stopped, running := make(chan error, 1), m.Member
	go func() { stopped <- running.Wait() }()
	select {
	case err := <-stopped:
		return err
	case <-time.After(waitTimeout):
		t.Fatal("gave up waiting for a member to stop")
		return nil
	}
}

func (c *cluster) credentials(role creds.Role) *creds.Credentials {
	return must(creds.Load(creds.File(c.secrets, role)))(c.t)
}

func (c *cluster) as(file string) *client.Client {
	dialled := must(client.Dial(c.addresses(), file))(c.t)
	c.t.Cleanup(func() { dialled.Close() })
	return dialled
}

func (c *cluster) addresses() (addresses []string) {
	for _, m := range c.members {
		addresses = append(addresses, m.Addr())
	}
	return addresses
}

func (c *cluster) status() *pb.GetClusterResponse {
	c.t.Helper()
	return must(c.Cluster.GetCluster(c.t.Context(), &pb.GetClusterRequest{}))(c.t)
}

func (c *cluster) awaitVoters(count int) {
	c.t.Helper()
	eventually(c.t, "every member to vote", func() bool {
		s, _ := c.Cluster.GetCluster(c.t.Context(), &pb.GetClusterRequest{})
		return len(s.GetMembers()) == count && !slices.ContainsFunc(s.Members, func(m *pb.Member) bool { return !m.Voter || !m.Reachable })
	})
}

func (c *cluster) leader() *member {
	address := c.status().Leader
	return c.members[slices.IndexFunc(c.members, func(m *member) bool { return m.Addr() == address })]
}

func (c *cluster) forget(m *member) {
	c.members = slices.DeleteFunc(c.members, func(other *member) bool { return other == m })
}

func (c *cluster) replica(m *member) *pb.GetReplicaResponse {
	conn := must(dial.Member(m.Addr(), c.credentials(creds.Admin)))(c.t)
	defer conn.Close()
	return must(pb.NewClusterServiceClient(conn).GetReplica(c.t.Context(), &pb.GetReplicaRequest{Hash: true}))(c.t)
}

func (c *cluster) requireReplicasAgree() {
	c.t.Helper()
	eventually(c.t, "the replicas to reach one index", func() bool {
		first := c.replica(c.members[0])
		for _, m := range c.members[1:] {
			other := c.replica(m)
			if other.AppliedIndex != first.AppliedIndex {
				return false
			}
			same(c.t, other.Hash, first.Hash)
		}
		return true
	})
}

func (c *cluster) submit(sweep *pb.Sweep, extend string) *pb.SubmitResponse {
	c.t.Helper()
	return must(c.Submit(c.t.Context(), sweep, bundlesOf(sweep), extend))(c.t)
}

func (c *cluster) run(name string) *pb.Run {
	c.t.Helper()
	return must(c.Run(c.t.Context(), name))(c.t)
}

func (c *cluster) tryControl(run string, control pb.Control, budget *float64) error {
	_, err := c.Runs.ControlRun(c.t.Context(), &pb.ControlRunRequest{RequestId: rand.Text(), Run: run, Control: control, BudgetUsd: budget})
	return err
}

func (c *cluster) control(run string, control pb.Control) {
	c.t.Helper()
	check(c.t, c.tryControl(run, control, nil))
}

func (c *cluster) list(request *pb.ListAttemptsRequest) (attempts []*pb.Attempt) {
	c.t.Helper()
	for attempt, err := range c.Attempts(c.t.Context(), request) {
		check(c.t, err)
		attempts = append(attempts, attempt)
	}
	return attempts
}

func (c *cluster) texts(request *pb.ReadTrajectoryRequest) (texts []string) {
	c.t.Helper()
	for event, err := range c.Events(c.t.Context(), request) {
		check(c.t, err)
		texts = append(texts, event.GetMessage().GetText())
	}
	return texts
}

func (c *cluster) report(run string) string {
	c.t.Helper()
	return string(must(c.Report(c.t.Context(), &pb.GetReportRequest{Run: run}))(c.t))
}

func (c *cluster) backup() (data []byte) {
	stream := must(c.Cluster.Backup(c.t.Context(), &pb.BackupRequest{}))(c.t)
	for {
		piece, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			return data
		}
		check(c.t, err)
		data = append(data, piece.Data...)
	}
}

func (c *cluster) requireWaiting(run, reason string) {
	c.t.Helper()
	contains(c.t, strings.Join(c.run(run).Waiting, "\n"), reason)
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		check(t, err)
		return value
	}
}

func same[T any](t *testing.T, got, want T) {
	t.Helper()
	diff := cmp.Diff(want, got, protocmp.Transform())
	if diff != "" {
		t.Fatalf("(-want +got):\n%s", diff)
	}
}

func contains(t *testing.T, text, part string) {
	t.Helper()
	if !strings.Contains(text, part) {
		t.Fatalf("%q lacks %q", text, part)
	}
}

func refused(t *testing.T, err error, code codes.Code, part string) {
	t.Helper()
	if status.Code(err) != code {
		t.Fatalf("got %v, want %v", err, code)
	}
	contains(t, err.Error(), part)
}

func is(t *testing.T, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got %v, want %v", err, want)
	}
}

func errorOf[T any](_ T, err error) error { return err }

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(waitTimeout); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("gave up waiting for ", what)
		}
	}
}

func within(t *testing.T, d time.Duration) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), d)
	t.Cleanup(cancel)
	return ctx
}

func sizeOf(t *testing.T, dir, file string) int64 {
	return must(os.Stat(filepath.Join(dir, file)))(t).Size()
}

func long(t *testing.T, why string) {
	if os.Getenv("GAUNTLET_LONG") == "" {
		t.Skip(why + "; set GAUNTLET_LONG=1")
	}
}
