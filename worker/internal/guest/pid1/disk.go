//go:build linux

package main

import (
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"

	"github.com/gauntlet-grid/gauntlet/worker/internal/guest/protocol"
)

const (
	// blockSize is the unit of Stat_t.Blocks.
	blockSize  = 512
	tmpfsMagic = 0x01021994
)

func freeSpace() (protocol.Free, error) {
	var root syscall.Statfs_t
	if err := syscall.Statfs("/", &root); err != nil {
		return protocol.Free{}, fmt.Errorf("measure free space: %w", err)
	}
	free := protocol.Free{Bytes: int64(root.Bavail) * root.Bsize, Inodes: int64(root.Ffree)}
	if root.Files == 0 {
		free.Inodes = -1
	}
	return free, nil
}

// diskUsed measures what the back end cannot see: what was written under trees, and deleted files that are still open.
func (g *guest) diskUsed(trees []string) int64 {
	total := deletedFilesSize()
	for _, tree := range trees {
		total += g.writtenAt(tree)
	}
	return total
}

// writtenAt adds up what has changed at and under a path. Unlike walk, it reaches the files whose paths are too long to look up.
func (g *guest) writtenAt(path string) (total int64) {
	var stat syscall.Stat_t
	if slices.Contains(systemMounts, path) || syscall.Lstat(path, &stat) != nil {
		return 0
	}
	file := stampOf(&stat)
	if file.changedSince(g.started) {
		total = max(stat.Blocks*blockSize, protocol.MinFileSize)
	}
	if !file.isDir() {
		return total
	}
	if len(path) > maxFolderPath {
		// A descriptor gives the folder a short path.
		fd, err := syscall.Open(path, syscall.O_RDONLY|syscall.O_DIRECTORY|syscall.O_NOFOLLOW|syscall.O_CLOEXEC, 0)
		if err != nil {
			return total
		}
		defer syscall.Close(fd)
		path = "/proc/self/fd/" + strconv.Itoa(fd)
	}
	for _, name := range namesIn(path) {
		total += g.writtenAt(filepath.Join(path, name))
	}
	return total
}

// deletedFilesSize adds up the files on disk that have no name left, but that some process still has open.
func deletedFilesSize() (total int64) {
	type fileID struct{ device, inode uint64 }
	sizes := map[fileID]int64{}
	for pid := range listPIDs() {
		dir := procPath(pid, "fd/")
		var owner syscall.Stat_t
		if syscall.Stat(dir, &owner) != nil {
			continue
		}
		// Without the capability to trace, even root can see only the files of its own processes.
		_ = withIdentity(syscall.Credential{Uid: owner.Uid, Gid: owner.Gid}, func() error {
			for _, fd := range namesIn(dir) {
				var stat syscall.Stat_t
				if syscall.Stat(dir+fd, &stat) == nil && stat.Nlink == 0 && isOnDisk(dir+fd) {
					sizes[fileID{stat.Dev, stat.Ino}] = stat.Blocks * blockSize
				}
			}
			return nil
		})
	}
	for _, size := range sizes {
		total += size
	}
	return total
}

// isOnDisk is false for a file in memory, which counts against the memory limit instead.
func isOnDisk(path string) bool {
	var filesystem syscall.Statfs_t
	return syscall.Statfs(path, &filesystem) == nil && filesystem.Type != tmpfsMagic
}
