package sandbox_test

import (
	"errors"
	"testing"

	"github.com/gauntlet-grid/gauntlet/worker/internal/sandbox"
	"github.com/gauntlet-grid/gauntlet/worker/internal/sandbox/sandboxtest"
)

func TestFindSucceedsAsRoot(t *testing.T) {
	t.Parallel()
	s := start(t, sandbox.BaseImage, sandbox.Spec{})
	expect(t, s.Shell(), "find / -name absent", 0, "")
	expect(t, s.Shell(), "find / -type f -name 'absent*'", 0, "")
	expect(t, s.Shell(), "ps -o comm= -p 1", 0, "init\n")
}

// The guest's threads have entries of their own in /proc, which no listing shows and no mask covers.
func TestTheGuestsThreadsAreClosed(t *testing.T) {
	t.Parallel()
	s := start(t, sandbox.BaseImage, sandbox.Spec{})
	expect(t, s.Python(), `
import os
def is_guest(n):
    return os.path.exists(f"/proc/{n}") and "\nTgid:\t1\n" in open(f"/proc/{n}/status").read()
def opens(path):
    try:
        os.close(os.open(path, os.O_RDONLY | os.O_NONBLOCK))
    except (PermissionError, FileNotFoundError):
        return False
    return True
threads = [n for n in range(1, os.getpid()) if is_guest(n)]
folders = [f"/proc/{n}" for n in threads] + [f"/proc/{n}/task/{n}" for n in threads]
len(threads) > 1, [(folder, name) for folder in folders for name in ("mem", "fd/0", "fd/1") if opens(f"{folder}/{name}")]`,
		0, "(True, [])\n")
}

func TestARuntimeThatRefusesMasksStillStartsSandboxes(t *testing.T) {
	t.Parallel()
	fake := &sandboxtest.Fake{MaskErr: errors.New("no such file: /proc/thread-self/fd")}
	host := fake.Open(t)
	const sandboxes = 5
	for range sandboxes {
		startOn(t, host, sandbox.BusyboxImage, sandbox.Spec{})
	}
	equal(t, "containers", len(fake.Containers()), sandboxes)
}
