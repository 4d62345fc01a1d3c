package coordinator_test

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"google.golang.org/grpc/codes"

	"github.com/gauntlet-grid/gauntlet/coordinator"
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/shared/creds"
	"github.com/gauntlet-grid/gauntlet/shared/dial"
)

func TestBackupRestoredOnANewClusterGivesTheSameReport(t *testing.T) {
	old := newCluster(t, 1)
	old.submit(judgedBy(sweepOf("s", 4, 2, "a", "b"), "j"), "")
	w := old.worker("w")
	for i, lease := range w.take(100) {
		w.send(ending(lease, []pb.Cause{finished, finished, pb.Cause_CAUSE_STEP_LIMIT}[i%3], said(t, nameOf(lease.Attempt))...))
	}
	w.judge(true, w.take(5)...)
	w.judge(false, w.take(100)...)
	old.submit(sweepOf("unfinished", 1, 1, "a"), "")
	running := w.takeOne()
	backup := old.backup()

	c, data := prepare(t), t.TempDir() // With other credentials, too.
	check(t, coordinator.Restore(data, bytes.NewReader(backup)))
	c.add(data)
	c.grow(2)
	check(t, c.members[0].Close()) // So that a member that got the data second-hand answers.
	c.forget(c.members[0])
	c.Client = c.as(creds.File(c.secrets, creds.Admin))
	same(t, c.report("s"), old.report("s"))
	same(t, c.list(&pb.ListAttemptsRequest{Run: "s"}), old.list(&pb.ListAttemptsRequest{Run: "s"}))
	same(t, c.texts(&pb.ReadTrajectoryRequest{Run: "s", Attempt: &pb.AttemptKey{Agent: "b", Task: "t3", Repeat: 1}}), []string{"b/t3/1"})

	w = c.worker("w")
	same(t, w.send(ending(running, finished)), &pb.Receipt{Fenced: true})
	again := w.takeOne()
	same(t, []any{again.Attempt.Repeat, again.Token.Epoch == running.Token.Epoch}, []any{uint32(1), false})
}

func TestRestoreRefusesABadBackupOrAUsedFolder(t *testing.T) {
	c := newCluster(t, 1)
	backup, data := c.backup(), t.TempDir()
	flipped := slices.Clone(backup)
	flipped[len(flipped)/2]++
	for message, bad := range map[string][]byte{
		"does not begin": []byte("name: a sweep\n"), "cut short": backup[:len(backup)/2], "fails its checksum": flipped,
	} {
		err := coordinator.Restore(data, bytes.NewReader(bad))
		is(t, err, coordinator.ErrBadBackup)
		contains(t, err.Error(), message)
	}
	check(t, coordinator.Restore(data, bytes.NewReader(backup)))
	is(t, coordinator.Restore(data, bytes.NewReader(backup)), coordinator.ErrConfig)
	is(t, coordinator.Restore(c.members[0].config.Data, bytes.NewReader(backup)), coordinator.ErrLocked)
}

func TestCompactGivesBackTheSpaceOfADeletedRun(t *testing.T) {
	c := newCluster(t, 1)
	w, m := c.worker("w"), c.members[0]
	c.submit(sweepOf("kept", 1, 1, "a"), "")
	w.send(ending(w.takeOne(), finished, said(t, "kept")...))
	large := sweepOf("large", 2, 1, "a")
	c.submit(large, "")
	for _, lease := range w.take(2) {
		w.send(ending(lease, finished, bulk(4)...))
	}
	c.control("large", pb.Control_CONTROL_DELETE)
	missing := must(c.Runs.MissingBundles(t.Context(), &pb.MissingBundlesRequest{Addresses: []string{large.Tasks[0].Bundle, large.Tasks[1].Bundle}}))(t)
	same(t, missing.Addresses, []string{large.Tasks[1].Bundle})
	report := c.report("kept")

	check(t, m.Close())
	before, after, err := coordinator.Compact(m.config.Data)
	check(t, err)
	if before < 16<<20 || after > 1<<20 || after != sizeOf(t, m.config.Data, "state.db")+sizeOf(t, m.config.Data, "raft.db") {
		t.Fatalf("compacted from %d to %d bytes", before, after)
	}
	c.start(m)
	same(t, c.report("kept"), report)
}

func TestLockedOrDamagedFolderIsAClearStop(t *testing.T) {
	c := newCluster(t, 1)
	m := c.members[0]
	c.submit(sweepOf("s", 1, 1, "a"), "")
	w := c.worker("w")
	chunks := bulk(1)
	w.send(ending(w.takeOne(), finished, chunks...))
	second := m.config
	second.Listen = "127.0.0.1:0"
	is(t, errorOf(coordinator.Start(t.Context(), second)), coordinator.ErrLocked)
	check(t, m.Close())

	edit := func(change func([]byte) []byte) func(string) error {
		return func(path string) error { return os.WriteFile(path, change(must(os.ReadFile(path))(t)), 0o600) }
	}
	damages := map[string]func(string) error{
		"missing":     os.Remove,
		"emptied":     func(path string) error { return os.Truncate(path, 0) },
		"cut short":   func(path string) error { return os.Truncate(path, 64<<10) },
		"overwritten": edit(func(data []byte) []byte { return bytes.Repeat([]byte("x"), len(data)) }),
		"zeroed": edit(func(data []byte) []byte {
			clear(data[8<<10:])
			return data
		}),
	}
	try := func(file, how string, damage func(string) error) {
		second.Data = t.TempDir()
		check(t, os.CopyFS(second.Data, os.DirFS(m.config.Data)))
		check(t, damage(filepath.Join(second.Data, file)))
		t.Log(file, how)
		for range 2 { // The first refusal must not mend the folder into an empty one.
			err := errorOf(coordinator.Start(t.Context(), second))
			is(t, err, coordinator.ErrDamaged)
			contains(t, err.Error(), file)
		}
	}
	for how, damage := range damages {
		try("state.db", how, damage)
		try("raft.db", how, damage)
	}
	try("state.db", "with one byte of a trajectory changed", edit(func(data []byte) []byte {
		mark := chunks[0].Data[:16]
		return bytes.ReplaceAll(data, mark, append([]byte{mark[0] + 1}, mark[1:]...))
	}))
}

func TestDamageFoundWhileRunningStopsTheMember(t *testing.T) {
	c := newCluster(t, 1)
	c.submit(sweepOf("s", 1, 1, "a"), "")
	w, chunks := c.worker("w"), bulk(1)[:1]
	lease := w.takeOne()
	w.send(ending(lease, finished, chunks...))
	path := filepath.Join(c.members[0].config.Data, "state.db")
	file := must(os.OpenFile(path, os.O_WRONLY, 0))(t)
	must(file.WriteAt([]byte("rot"), int64(bytes.Index(must(os.ReadFile(path))(t), chunks[0].Data))))(t)
	check(t, file.Close())

	conn := must(dial.Member(c.members[0].Addr(), c.credentials(creds.Admin)))(t)
	defer conn.Close()
	stream := must(pb.NewRunServiceClient(conn).ReadTrajectory(t.Context(), &pb.ReadTrajectoryRequest{Run: "s", Attempt: lease.Attempt}))(t)
	refused(t, errorOf(stream.Recv()), codes.Unavailable, "")
	is(t, c.members[0].awaitStop(t), coordinator.ErrDamaged)
}

func TestBadSettingsAreRefused(t *testing.T) {
	t.Parallel()
	c := prepare(t)
	for message, spoil := range map[string]func(*coordinator.Config){
		"--bootstrap":     func(config *coordinator.Config) { config.Bootstrap = false },
		"coordinator.pem": func(config *coordinator.Config) { config.Credentials = c.credentials(creds.Worker) },
		`"7400" is not`:   func(config *coordinator.Config) { config.Join = []string{"7400"} },
		"at least 1s":     func(config *coordinator.Config) { config.LeaseTTL = 5 },
	} {
		config := c.config(t.TempDir())
		spoil(&config)
		err := errorOf(coordinator.Start(t.Context(), config))
		is(t, err, coordinator.ErrConfig)
		contains(t, err.Error(), message)
	}
}
