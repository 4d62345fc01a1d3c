package daemon

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"os"
	"syscall"
)

// locate names the place of a worker's spool: which file it is, on which running machine. A copy of the file has another
// location, and so has the same file on a cloned machine. Two processes never share one, since the file is locked.
func locate(spoolPath string) (string, error) {
	info, err := os.Stat(spoolPath)
	if err != nil {
		return "", err
	}
	file := info.Sys().(*syscall.Stat_t)
	boot, _ := os.ReadFile("/proc/sys/kernel/random/boot_id") // Only Linux has it. Elsewhere the file alone must do.
	sum := sha256.Sum256(fmt.Append(boot, file.Dev, file.Ino))
	return hex.EncodeToString(sum[:12]), nil
}

// awaitAdmission reports whether the leader accepted a heartbeat before ctx ended. Until it has, the data folder may be a
// copy of a running worker's, whose leases and containers this process must leave alone.
func (d *daemon) awaitAdmission(ctx context.Context) bool {
	select {
	case <-d.admitted:
		return true
	case <-ctx.Done():
		return false
	}
}

// admit is called by the heartbeat loop alone.
func (d *daemon) admit() {
	select {
	case <-d.admitted:
	default:
		d.host.ownsID.Store(true)
		close(d.admitted)
	}
}
