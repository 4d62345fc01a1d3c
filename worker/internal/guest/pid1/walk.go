//go:build linux

package main

import (
	"iter"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"
	"unsafe"

	"github.com/gauntlet-grid/gauntlet/worker/internal/guest/protocol"
)

const (
	maxFileName = 255
	// If a folder's path is longer than this, the paths of its files may be too long for the kernel to look up.
	// The other two bytes are a slash and a NUL.
	maxFolderPath = syscall.PathMax - maxFileName - 2
)

// A stamp changes whenever its file does. It holds the change time, which even root cannot set without setting the
// clock, so nothing has to be read or hashed. The zero stamp stands for a missing file.
type stamp struct {
	inode   uint64
	size    int64
	changed int64 // in nanoseconds
	mode    uint32
}

func stampOf(stat *syscall.Stat_t) stamp {
	return stamp{inode: stat.Ino, size: stat.Size, changed: stat.Ctim.Nano(), mode: stat.Mode}
}

func stampAt(path string) stamp {
	var stat syscall.Stat_t
	if syscall.Stat(path, &stat) != nil {
		return stamp{}
	}
	return stampOf(&stat)
}

// linkStampAt, unlike stampAt, does not follow a link.
func linkStampAt(path string) stamp {
	var stat syscall.Stat_t
	if syscall.Lstat(path, &stat) != nil {
		return stamp{}
	}
	return stampOf(&stat)
}

func (s stamp) exists() bool    { return s != stamp{} }
func (s stamp) isDir() bool     { return s.mode&syscall.S_IFMT == syscall.S_IFDIR }
func (s stamp) isLink() bool    { return s.mode&syscall.S_IFMT == syscall.S_IFLNK }
func (s stamp) isRegular() bool { return s.mode&syscall.S_IFMT == syscall.S_IFREG }

func (s stamp) changedSince(t time.Time) bool { return s.changed >= t.UnixNano() }

// fileClock reads the coarse clock that stamps files.
func fileClock() time.Time {
	const clockRealtimeCoarse = 5
	var now syscall.Timespec
	_, _, _ = syscall.RawSyscall(syscall.SYS_CLOCK_GETTIME, clockRealtimeCoarse, uintptr(unsafe.Pointer(&now)), 0)
	return time.Unix(now.Unix())
}

// systemMounts are part of every container, and hold nothing that was written to its disk.
var systemMounts = []string{"/proc", "/sys", "/dev", protocol.GuestDir}

// walk yields root and everything under it, in order, without following links or entering systemMounts.
// It leaves out a file that has gone, or whose path is too long to look up.
func walk(root string) iter.Seq2[string, *syscall.Stat_t] {
	return walkSince(root, time.Time{})
}

// walkSince is like walk, but does not enter a folder whose change time is before since, and leaves out the paths to skip.
func walkSince(root string, since time.Time, skip ...string) iter.Seq2[string, *syscall.Stat_t] {
	skip = slices.Concat(skip, systemMounts)
	return func(yield func(string, *syscall.Stat_t) bool) { walkFrom(root, since, skip, yield) }
}

func walkFrom(path string, since time.Time, skip []string, yield func(string, *syscall.Stat_t) bool) (goOn bool) {
	var stat syscall.Stat_t
	if slices.Contains(skip, path) || syscall.Lstat(path, &stat) != nil {
		return true
	}
	if !yield(path, &stat) {
		return false
	}
	if !stampOf(&stat).isDir() || time.Unix(stat.Ctim.Unix()).Before(since) {
		return true
	}
	for _, name := range namesIn(path) {
		if !walkFrom(filepath.Join(path, name), since, skip, yield) {
			return false
		}
	}
	return true
}

// namesIn lists a folder, sorted. A folder that cannot be read is empty.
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

// followLinks returns the path that a path leads to, or the path itself if it leads nowhere.
func followLinks(path string) string {
	target, err := filepath.EvalSymlinks(path)
	if err != nil {
		return path
	}
	return target
}
