package sandbox_test

import (
	"errors"
	"strings"
	"testing"
	"time"

	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
	"github.com/gauntlet-grid/gauntlet/worker/internal/sandbox"
	"github.com/gauntlet-grid/gauntlet/worker/internal/sandbox/sandboxtest"
)

func small() sandbox.Spec {
	return sandbox.Spec{Limits: &pb.Limits{Memory: 64 << 20, Processes: 32, Disk: 16 << 20, Cpus: 0.5}}
}

func killedFor(t *testing.T, s *sandbox.Sandbox, reason string) {
	t.Helper()
	killed, ok := errors.AsType[*sandbox.KilledError](ended(t, s))
	if !ok || !strings.Contains(killed.Reason, reason) {
		t.Fatalf("ended with %v, want it killed for %q", s.Err(), reason)
	}
	_, err := s.Exec(t.Context(), sh("true"))
	equal(t, "a later call", err, s.Err())
}

func TestForkBomb(t *testing.T) {
	t.Parallel()
	s := start(t, sandbox.BaseImage, small())
	const bomb = "b() { b | b & }; b"
	equal(t, "timed out", runIn(t, s.Shell(), bomb+"; while :; do :; done", time.Second).TimedOut, true)
	eventually(t, "the bomb to be gone", func() bool {
		return string(execute(t, s, sh("set -- /proc/[0-9]*; echo $#")).Stdout) == "2\n"
	})

	// Left in the background, it takes every process. The guest still answers, and can clear it away.
	runIn(t, s.Shell(), "(while :; do sleep 900 & done) & "+bomb, waitTimeout)
	eventually(t, "the process limit", func() bool { return execute(t, s, sh("true")).NotStarted })
	must(t, s.WriteFile(t.Context(), "", "file", []byte("written")))
	must(t, s.KillAll(t.Context()))
	equal(t, "afterwards", output(t, s, "cat file | cat"), "written")
}

func TestMemoryHogs(t *testing.T) {
	t.Parallel()
	s := start(t, sandbox.BusyboxImage, small())
	r := runIn(t, s.Shell(), "dd if=/dev/zero of=/dev/null bs=200M count=1", waitTimeout)
	equal(t, "one hog is killed", r.Exit == 137 && r.OutOfMemory, true)
	r = execute(t, s, sh("for i in $(seq 25); do dd if=/dev/zero bs=3M count=1 2>/dev/null | sleep 2 & done; wait"))
	equal(t, "many small ones are", r.OutOfMemory || r.Exit != 0, true)
	must(t, s.KillAll(t.Context()))
	equal(t, "shared memory is full first", execute(t, s, sh("dd if=/dev/zero of=/dev/shm/f bs=1M count=15")).Exit, 1)
	equal(t, "afterwards", output(t, s, "echo alive"), "alive")
}

// A command can start a process before the guest has raised the command's score. The guest then raises that one's too, and misses
// only a process that is being made at that very moment.
func TestWhatACommandStartsAtOnceIsKilledForMemoryBeforeTheGuest(t *testing.T) {
	t.Parallel()
	const commands, mostMissed = 200, 25
	s := start(t, sandbox.BusyboxImage, sandbox.Spec{})
	for range commands {
		execute(t, s, sh("sleep 900 >/dev/null 2>&1 &"))
	}
	raised := strings.Count(output(t, s, "cat /proc/[0-9]*/oom_score_adj"), "1000")
	if raised < commands-mostMissed {
		t.Errorf("only %d of %d processes have a higher score than the guest", raised, commands)
	}
}

func TestDiskFillers(t *testing.T) {
	t.Parallel()
	bystander := start(t, sandbox.BusyboxImage, small())
	t.Cleanup(func() { equal(t, "the bystander's end", bystander.Err(), nil) })
	for name, script := range map[string]string{
		"one file":         "dd if=/dev/zero of=f bs=1M count=100",
		"many files":       "for i in 1 2 3 4 5 6; do dd if=/dev/zero of=f$i bs=1M count=10; done",
		"deleted but open": "exec 3>a 4>b 5>c; rm a b c; for i in 3 4 5; do dd if=/dev/zero bs=1M count=10 >&$i; done",
		// Other tests delete files, which can hide one burst from the samples.
		"empty files": "for i in $(seq 30); do mkdir $i; (cd $i; seq 10000 | xargs touch); sleep 2; done",
		// No path can name these files. The shell cannot enter such a folder either, so the tree is built from the inside out.
		"deep files": "name=$(printf %0200d 0); mkdir $name; exec 3>$name/a 4>$name/b 5>$name/c; " +
			"for i in $(seq 50); do mkdir top; mv $name top; mv top $name; done; " +
			"for i in 3 4 5; do dd if=/dev/zero bs=1M count=10 >&$i; done",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := start(t, sandbox.BusyboxImage, small())
			c := sh("cd /tmp; " + script + "; sleep 900")
			c.User = "nobody"
			_, _ = s.Exec(t.Context(), c)
			killedFor(t, s, "disk limit of 16MiB")
		})
	}
}

func TestCheckTakesANewReadingOfAFullDisk(t *testing.T) {
	t.Parallel()
	host := sandboxtest.Open(t)
	equal(t, "a start on a full disk", host.AdmitOnAFullDisk(), sandbox.ErrDiskFull)
	must(t, host.Check(t.Context()))
	equal(t, "still low", host.DiskIsLow(), false)
}

func TestGuestOutlastsTheAgent(t *testing.T) {
	t.Parallel()
	s := start(t, sandbox.BaseImage, sandbox.Spec{})
	expect(t, s.Python(), `
import ctypes, os
for sig in range(1, 65):
    os.kill(1, sig)
    ctypes.CDLL(None).sigqueue(1, sig, 0)`, 0, "")
	// The guest's threads have ids of their own, and share its limits. The shell shows that other processes are unaffected.
	expect(t, s.Shell(), `for id in $(seq $(($$ - 1))); do
		grep -qsx 'Tgid:.1' /proc/$id/status && prlimit --pid $id --cpu=0 --as=0 --nofile=0 2>/dev/null && echo limited $id
	done; prlimit --pid $$ --nofile=99; ulimit -n; grep ^Gid /proc/$$/status`, 0, "99\nGid:\t0\t0\t0\t0\n")
	for _, script := range []string{"echo x >/proc/1/fd/1", "head -c1 /proc/1/mem", "rm " + sandbox.GuestPath, sandbox.GuestPath} {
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
