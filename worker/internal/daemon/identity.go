package daemon

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"os"
	"syscall"
)

// A worker's id is the hash of a secret in its spool, so a copy of the data folder has the same id. The leader tells the
// two apart by their locations, and accepts heartbeats from only one. Until a heartbeat has been accepted, this process may
// be the copy, and must leave the id's leases and containers alone.

// locationOf identifies a spool file by its inode and by the running machine. A copy of the file has another location, and so
// has the same file on a cloned machine. Two processes never share a location, because the file is locked.
func locationOf(spoolPath string) (string, error) {
	info, err := os.Stat(spoolPath)
	if err != nil {
		return "", err
	}
	file := info.Sys().(*syscall.Stat_t)
	// Only Linux has a boot id. On other systems the location depends on the file alone.
	bootID, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	return shortHash(fmt.Append(bootID, file.Dev, file.Ino)), nil
}

func shortHash(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:12])
}

// markAdmitted lets the other loops start, after the leader has accepted a heartbeat. Only the heartbeat loop may call it.
func (d *daemon) markAdmitted() {
	select {
	case <-d.admitted:
	default:
		d.backend.ownsID.Store(true)
		close(d.admitted)
	}
}
