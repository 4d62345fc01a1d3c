//go:build linux

package main

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"
	"unsafe"

	"github.com/gauntlet-grid/gauntlet/worker/internal/guest/protocol"
)

// A stamp changes whenever its file does. It holds the change time, which even root cannot set without setting the
// clock, so nothing has to be read or hashed. The zero stamp is a missing file.
type stamp struct {
	inode   uint64
	size    int64
	changed int64
	mode    uint32
}

func stampOf(st *syscall.Stat_t) stamp {
	return stamp{inode: st.Ino, size: st.Size, changed: st.Ctim.Nano(), mode: st.Mode}
}

// stampAt follows links.
func stampAt(path string) stamp {
	var st syscall.Stat_t
	if syscall.Stat(path, &st) != nil {
		return stamp{}
	}
	return stampOf(&st)
}

func (s stamp) isDir() bool { return s.mode&syscall.S_IFMT == syscall.S_IFDIR }

func (s stamp) changedSince(t time.Time) bool { return s.changed >= t.UnixNano() }

// fileClock reads the coarse clock that stamps files.
func fileClock() time.Time {
	const realtimeCoarse = 5
	var now syscall.Timespec
	_, _, _ = syscall.RawSyscall(syscall.SYS_CLOCK_GETTIME, realtimeCoarse, uintptr(unsafe.Pointer(&now)), 0)
	return time.Unix(now.Unix())
}

// nextTick returns a time after every change so far, and no later than any to come. It waits a few milliseconds.
func nextTick() time.Time {
	now := time.Now()
	for range 50 {
		if fileClock().After(now) {
			break
		}
		time.Sleep(2 * time.Millisecond)
	}
	return now
}

// walk visits root and all under it, in order, without following links or entering the container's own mounts. If
// visit returns fs.SkipDir the directory is not entered, and any other error ends the walk.
func walk(root string, visit func(path string, st *syscall.Stat_t) error) error {
	var st syscall.Stat_t
	if slices.Contains([]string{"/proc", "/sys", "/dev", protocol.GuestDir}, root) || syscall.Lstat(root, &st) != nil {
		return nil //nolint:nilerr // A file that has gone, or lies too deep to name, is left out.
	}
	if err := visit(root, &st); err != nil || !stampOf(&st).isDir() {
		if err == fs.SkipDir { //nolint:errorlint // It is never wrapped.
			return nil
		}
		return err
	}
	for _, name := range namesIn(root) {
		if err := walk(filepath.Join(root, name), visit); err != nil {
			return err
		}
	}
	return nil
}

func namesIn(path string) []string {
	dir, err := os.OpenFile(path, os.O_RDONLY|syscall.O_DIRECTORY, 0)
	if err != nil {
		return nil
	}
	defer dir.Close()
	names, _ := dir.Readdirnames(0)
	slices.Sort(names)
	return names
}
