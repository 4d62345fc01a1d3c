//go:build linux

package main

import (
	"bytes"
	"io"
	"iter"
	"os"
	"strconv"
	"strings"
	"sync"
	"syscall"
)

// Every command reads these two files. They stay open, because opening them would cost more than a short command does.
var (
	procDirFD = sync.OnceValue(func() int { return openFirst("/proc") })
	// The first path is that of cgroup v2, and the second that of v1.
	memoryEventsFD = sync.OnceValue(func() int {
		return openFirst("/sys/fs/cgroup/memory.events", "/sys/fs/cgroup/memory/memory.oom_control")
	})
	procDirMu sync.Mutex // guards the offset of procDirFD
)

// openFirst opens the first of the paths that it can. Failing that it returns -1, from which nothing can be read.
func openFirst(paths ...string) int {
	for _, path := range paths {
		fd, err := syscall.Open(path, syscall.O_RDONLY|syscall.O_CLOEXEC, 0)
		if err == nil {
			return fd
		}
	}
	return -1
}

// oomKills counts the container's processes that the kernel has killed for memory. Docker's own flag for this cannot be
// used, because it stays false while the container runs.
func oomKills() int {
	var text [512]byte
	size, _ := syscall.Pread(memoryEventsFD(), text[:], 0)
	_, rest, _ := bytes.Cut(text[:max(size, 0)], []byte("\noom_kill "))
	line, _, _ := bytes.Cut(rest, []byte("\n"))
	kills, _ := strconv.Atoi(string(line))
	return kills
}

func procPath(pid int, name string) string { return "/proc/" + strconv.Itoa(pid) + "/" + name }

// listPIDs returns the id of every process but the guest.
func listPIDs() map[int]bool {
	procDirMu.Lock()
	defer procDirMu.Unlock()
	buffer := readBuffers.Get().(*readBuffer)
	defer readBuffers.Put(buffer)
	pids := map[int]bool{}
	_, _ = syscall.Seek(procDirFD(), 0, io.SeekStart) // If this fails, so does the read.
	for {
		size, _ := syscall.ReadDirent(procDirFD(), buffer[:])
		if size <= 0 {
			return pids
		}
		_, _, names := syscall.ParseDirent(buffer[:size], -1, nil)
		for _, name := range names {
			if name[0] < '1' || name[0] > '9' {
				continue // Skipping these early saves an error value for each.
			}
			pid, _ := strconv.Atoi(name)
			if pid > 1 {
				pids[pid] = true
			}
		}
	}
}

// processList describes every process but the guest at one moment, by process id.
type processList map[int]processInfo

type processInfo struct {
	parent, session int
	zombie          bool
	// working means that the first thread is running, or is waiting for a CPU or the disk.
	working bool
	// startTime tells the process apart from a later one with the same id.
	startTime string
}

// The fields of /proc/PID/stat, counted from the one after the program's name.
const (
	statState     = 0
	statParent    = 1
	statSession   = 3
	statThreads   = 17
	statStartTime = 19
)

func listProcesses() processList {
	list := processList{}
	for pid := range listPIDs() {
		text, _ := os.ReadFile(procPath(pid, "stat"))
		// The program's name is in brackets, and can itself hold brackets and spaces.
		afterName := text[bytes.LastIndexByte(text, ')')+1:]
		fields := strings.Fields(string(afterName))
		if len(fields) <= statStartTime {
			continue // The process has ended.
		}
		state := fields[statState]
		info := processInfo{
			// A process whose first thread has ended looks like a zombie while its other threads still run.
			zombie:    state == "Z" && fields[statThreads] == "1",
			working:   state == "R" || state == "D",
			startTime: fields[statStartTime],
		}
		info.parent, _ = strconv.Atoi(fields[statParent])
		info.session, _ = strconv.Atoi(fields[statSession])
		list[pid] = info
	}
	return list
}

// lineage yields a process and then its ancestors, up to but without the guest.
func (l processList) lineage(pid int) iter.Seq[int] {
	return func(yield func(int) bool) {
		// The bound matters only if a reused id makes the parents form a loop.
		for range len(l) + 1 {
			if pid <= 1 || !yield(pid) {
				return
			}
			pid = l[pid].parent
		}
	}
}

// markOf returns the mark that a process has inherited from one of the guest's children. See rlimitLocks.
func markOf(pid int) uint64 {
	soft, _ := lockLimits(pid)
	mark, _ := strconv.ParseUint(soft, 10, 64)
	return mark
}

// lockLimits returns a process's soft and hard values of rlimitLocks, as the kernel prints them.
func lockLimits(pid int) (soft, hard string) {
	text, _ := os.ReadFile(procPath(pid, "limits"))
	_, rest, _ := bytes.Cut(text, []byte("Max file locks"))
	fields := bytes.Fields(rest)
	if len(fields) < 2 {
		return "", ""
	}
	return string(fields[0]), string(fields[1])
}
