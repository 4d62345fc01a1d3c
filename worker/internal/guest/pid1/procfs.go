//go:build linux

package main

import (
	"bytes"
	"io"
	"os"
	"strconv"
	"sync"
	"syscall"
)

// Every command reads these two, and opening them would cost more than a short command does.
var (
	procDir = sync.OnceValue(func() int { return openFirst("/proc") })
	// memoryEvents is that of cgroup v2 or v1.
	memoryEvents = sync.OnceValue(func() int {
		return openFirst("/sys/fs/cgroup/memory.events", "/sys/fs/cgroup/memory/memory.oom_control")
	})
	listing sync.Mutex // guards procDir's offset
)

// openFirst gives -1, which reads as nothing, if none of the paths can be opened.
func openFirst(paths ...string) int {
	for _, path := range paths {
		if fd, err := syscall.Open(path, syscall.O_RDONLY|syscall.O_CLOEXEC, 0); err == nil {
			return fd
		}
	}
	return -1
}

// memoryKills counts the container's processes that the kernel has killed for memory. The engine's own flag is no use:
// it is false while the container runs.
func memoryKills() int {
	var text [512]byte
	size, _ := syscall.Pread(memoryEvents(), text[:], 0)
	_, rest, _ := bytes.Cut(text[:max(size, 0)], []byte("\noom_kill "))
	line, _, _ := bytes.Cut(rest, []byte("\n"))
	kills, _ := strconv.Atoi(string(line))
	return kills
}

// pids lists every process but the guest.
func pids() map[int]bool {
	listing.Lock()
	defer listing.Unlock()
	buffer := buffers.Get().(*[64 << 10]byte)
	defer buffers.Put(buffer)
	found := map[int]bool{}
	_, _ = syscall.Seek(procDir(), 0, io.SeekStart) // If it fails, so does the read.
	for {
		size, _ := syscall.ReadDirent(procDir(), buffer[:])
		if size <= 0 {
			return found
		}
		_, _, names := syscall.ParseDirent(buffer[:size], -1, nil)
		for _, name := range names {
			if name[0] < '1' || name[0] > '9' {
				continue
			}
			pid, _ := strconv.Atoi(name)
			if pid > 1 {
				found[pid] = true
			}
		}
	}
}

type status struct {
	parent, session int
	zombie          bool
	// working means that its first thread is running, or waits for a CPU or the disk.
	working bool
	// started tells it apart from a later process with the same id.
	started string
}

// statuses describes every process but the guest.
func statuses() map[int]status {
	all := map[int]status{}
	for pid := range pids() {
		if s, ok := statusOf(pid); ok {
			all[pid] = s
		}
	}
	return all
}

func statusOf(pid int) (s status, ok bool) {
	text, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/stat")
	// The fields follow the program's name, which is in brackets and can hold anything.
	fields := bytes.Fields(text[bytes.LastIndexByte(text, ')')+1:])
	if len(fields) < 20 {
		return s, false
	}
	// A process whose first thread has ended looks like a zombie while its other threads run.
	s.zombie = string(fields[0]) == "Z" && string(fields[17]) == "1"
	s.working = string(fields[0]) == "R" || string(fields[0]) == "D"
	s.started = string(fields[19])
	s.parent, _ = strconv.Atoi(string(fields[1]))
	s.session, _ = strconv.Atoi(string(fields[3]))
	return s, true
}

func markOf(pid int) uint64 {
	soft, _ := lockLimits(pid)
	mark, _ := strconv.ParseUint(soft, 10, 64)
	return mark
}

// lockLimits returns a process's soft and hard values of rlimitLocks, as the kernel prints them.
func lockLimits(pid int) (soft, hard string) {
	text, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/limits")
	_, rest, _ := bytes.Cut(text, []byte("Max file locks"))
	fields := bytes.Fields(rest)
	if len(fields) < 2 {
		return "", ""
	}
	return string(fields[0]), string(fields[1])
}
