package sandbox

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/worker/internal/guest/protocol"
)

func small() Spec {
	return Spec{Limits: &pb.Limits{Memory: 64 << 20, Processes: 32, Disk: 16 << 20, Cpus: 0.5}}
}

func killedFor(t *testing.T, s *Sandbox, reason string) {
	t.Helper()
	killed, ok := errors.AsType[*KilledError](ended(t, s))
	if !ok || !strings.Contains(killed.Reason, reason) {
		t.Fatalf("ended with %v, want it killed for %q", s.Err(), reason)
	}
	_, err := s.Exec(t.Context(), sh("true"))
	equal(t, "a later call", err, s.Err())
}

func TestForkBomb(t *testing.T) {
	t.Parallel()
	s := start(t, BaseImage, small())
	const bomb = "b() { b | b & }; b"
	equal(t, "timed out", runIn(t, s.Shell(), bomb+"; while :; do :; done", time.Second).TimedOut, true)
	eventually(t, "the bomb to be gone", func() bool {
		return string(execute(t, s, sh("set -- /proc/[0-9]*; echo $#")).Stdout) == "2\n"
	})

	// Left in the background, it takes every process. The guest still answers, and can clear it away.
	runIn(t, s.Shell(), "(while :; do sleep 900 & done) & "+bomb, patience)
	eventually(t, "the process limit", func() bool { return execute(t, s, sh("true")).NotStarted })
	must(t, s.WriteFile(t.Context(), "", "file", []byte("written")))
	must(t, s.KillAll(t.Context()))
	equal(t, "afterwards", output(t, s, "cat file | cat"), "written")
}

func TestMemoryHogs(t *testing.T) {
	t.Parallel()
	s := start(t, BusyboxImage, small())
	r := runIn(t, s.Shell(), "dd if=/dev/zero of=/dev/null bs=200M count=1", patience)
	equal(t, "one hog is killed", r.Exit == 137 && r.OutOfMemory, true)
	r = execute(t, s, sh("for i in $(seq 25); do dd if=/dev/zero bs=3M count=1 2>/dev/null | sleep 2 & done; wait"))
	equal(t, "many small ones are", r.OutOfMemory || r.Exit != 0, true)
	must(t, s.KillAll(t.Context()))
	equal(t, "shared memory is full first", execute(t, s, sh("dd if=/dev/zero of=/dev/shm/f bs=1M count=15")).Exit, 1)
	equal(t, "afterwards", output(t, s, "echo alive"), "alive")
}

func TestAGuestKilledForMemoryIsTheAgentsDoing(t *testing.T) {
	t.Parallel()
	s := start(t, BusyboxImage, Spec{Limits: &pb.Limits{Memory: 32 << 20}})
	// The guest is made the first to go, and then memory is filled.
	_, _ = s.Exec(t.Context(), sh("echo 0 >/proc/self/oom_score_adj; echo 1000 >/proc/1/oom_score_adj; dd if=/dev/zero of=/dev/f bs=4k count=15000"))
	killedFor(t, s, "")
}

func TestDiskFillers(t *testing.T) {
	t.Parallel()
	bystander := start(t, BusyboxImage, small())
	t.Cleanup(func() { equal(t, "the bystander's end", bystander.Err(), nil) })
	for name, script := range map[string]string{
		"one file":         "dd if=/dev/zero of=f bs=1M count=100",
		"many files":       "for i in 1 2 3 4 5 6; do dd if=/dev/zero of=f$i bs=1M count=10; done",
		"deleted but open": "exec 3>a 4>b 5>c; rm a b c; for i in 3 4 5; do dd if=/dev/zero bs=1M count=10 >&$i; done",
		// Other tests delete files, which can hide one burst from the samples.
		"empty files": "for i in $(seq 30); do mkdir $i; (cd $i; seq 10000 | xargs touch); sleep 2; done",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := start(t, BusyboxImage, small())
			c := sh("cd /tmp; " + script + "; sleep 900")
			c.User = "nobody"
			_, _ = s.Exec(t.Context(), c)
			killedFor(t, s, "disk limit of 16MiB")
		})
	}
}

func TestGrowthThatDeletionsMaskIsFoundInTime(t *testing.T) {
	var d diskWatch
	start := time.Now()
	for after, want := range map[time.Duration][2]bool{
		measureEvery:     {false, false},
		measureEvery + 1: {true, false},
		countEvery + 1:   {true, true},
	} {
		measure, countFiles := d.due(diskUse{measured: start, counted: start}, 1<<30, start.Add(after))
		equal(t, after.String(), [2]bool{measure, countFiles}, want)
	}
}

func TestAFullHostIsNotTheAgentsFault(t *testing.T) {
	const limit = 1 << 30
	for _, c := range []struct {
		free protocol.Free
		used int64
		want string
	}{
		{protocol.Free{Bytes: 1 << 40, Inodes: -1}, limit, "<nil>"},
		{protocol.Free{Bytes: floorBytes - 1, Inodes: -1}, largeUse, "<nil>"},
		{protocol.Free{Bytes: floorBytes - 1, Inodes: -1}, limit, ErrDiskFull.Error()},
		{protocol.Free{Bytes: 1 << 40, Inodes: 10}, 0, ErrDiskFull.Error()},
		{protocol.Free{Bytes: 0, Inodes: -1}, limit + 1, "the sandbox was killed: it went over its disk limit of 1GiB"},
	} {
		var d diskWatch
		d.record(c.free)
		equal(t, fmt.Sprint(c.free, c.used), fmt.Sprint(d.verdict(c.used, limit)), c.want)
	}
}

func TestCheckTakesANewReadingOfAFullDisk(t *testing.T) {
	t.Parallel()
	e := connect(t, testOptions())
	equal(t, "a start on a full disk", e.disk.admit(&Sandbox{}, protocol.Free{}), ErrDiskFull)
	must(t, e.Check(t.Context()))
	equal(t, "still low", e.disk.isLow(), false)
}

func TestGuestOutlastsTheAgent(t *testing.T) {
	t.Parallel()
	s := start(t, BaseImage, Spec{})
	expect(t, s.Python(), `
import ctypes, os
for sig in range(1, 65):
    os.kill(1, sig)
    ctypes.CDLL(None).sigqueue(1, sig, 0)`, 0, "")
	for _, script := range []string{"echo x >/proc/1/fd/1", "head -c1 /proc/1/mem", "rm " + GuestPath, GuestPath} {
		equal(t, script+" fails", execute(t, s, sh(script)).Exit != 0, true)
	}
	for _, path := range []string{"/proc/1/fd/1", "/proc/self/mem"} {
		equal(t, "the editor is refused "+path, s.WriteFile(t.Context(), "", path, []byte("x")) != nil, true)
	}

	expect(t, s.Shell(), "echo kept >file; rm /bin /dev/null; echo builtin", 0, "builtin\n")
	equal(t, "no shell", execute(t, s, sh("true")).NotStarted, true)
	content, err := s.ReadFile(t.Context(), "", "file", 100)
	must(t, err)
	equal(t, "content", string(content), "kept\n")
}
