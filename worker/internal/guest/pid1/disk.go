//go:build linux

package main

import (
	"fmt"
	"strconv"
	"syscall"

	"github.com/gauntlet-grid/gauntlet/worker/internal/guest/protocol"
)

func free() (protocol.Free, error) {
	var st syscall.Statfs_t
	if err := syscall.Statfs("/", &st); err != nil {
		return protocol.Free{}, fmt.Errorf("measure free space: %w", err)
	}
	f := protocol.Free{Bytes: int64(st.Bavail) * st.Bsize, Inodes: int64(st.Ffree)}
	if st.Files == 0 {
		f.Inodes = -1
	}
	return f, nil
}

// usage measures the disk use that the engine does not see.
func (g *guest) usage(call protocol.Usage) (total int64) {
	for _, tree := range call.Trees {
		_ = walk(tree, func(_ string, st *syscall.Stat_t) error {
			if stampOf(st).changedSince(g.started) {
				total += max(st.Blocks*512, 4096) // An empty file uses up the disk too.
			}
			return nil
		})
	}
	return total + deletedButOpen()
}

func deletedButOpen() (total int64) {
	seen := map[[2]uint64]bool{}
	for pid := range pids() {
		dir := "/proc/" + strconv.Itoa(pid) + "/fd/"
		var owner syscall.Stat_t
		if syscall.Stat(dir, &owner) != nil {
			continue
		}
		// Without the capability to trace, even root sees only its own processes' files.
		_ = withIdentity(syscall.Credential{Uid: owner.Uid, Gid: owner.Gid}, func() error {
			for _, fd := range namesIn(dir) {
				total += deletedSize(dir+fd, seen)
			}
			return nil
		})
	}
	return total
}

func deletedSize(path string, seen map[[2]uint64]bool) int64 {
	const tmpfsMagic = 0x01021994
	var st syscall.Stat_t
	if syscall.Stat(path, &st) != nil || st.Nlink > 0 || seen[[2]uint64{st.Dev, st.Ino}] {
		return 0
	}
	seen[[2]uint64{st.Dev, st.Ino}] = true
	// What is in memory counts against the memory limit.
	var system syscall.Statfs_t
	if syscall.Statfs(path, &system) != nil || system.Type == tmpfsMagic {
		return 0
	}
	return st.Blocks * 512
}
