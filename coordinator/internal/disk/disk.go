// Package disk opens, checks and replaces the coordinator's bbolt files, and turns their failures into errors that say what
// to do.
//
// open.go opens a file. bucket.go reads and writes the checksummed values in it, and panics on damage. panic.go turns such
// a panic back into an error.
package disk

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"syscall"

	"github.com/gofrs/flock"
)

var (
	ErrLocked  = errors.New("in use by another process")
	ErrDamaged = errors.New("damaged")
	ErrFull    = errors.New("the disk is full")
)

// LockFolder creates the folder if need be, and keeps other processes out until the lock is closed or this process ends.
func LockFolder(dir string) (io.Closer, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, WriteError(dir, err)
	}
	lock := flock.New(filepath.Join(dir, "lock"), flock.SetFlag(os.O_CREATE|os.O_RDWR))
	locked, err := lock.TryLock()
	if err != nil {
		return nil, WriteError(dir, err)
	}
	if !locked {
		return nil, fmt.Errorf("%s is %w", dir, ErrLocked)
	}
	return lock, nil
}

func Damaged(path string, why any) error {
	return fmt.Errorf("%s is %w (%v); move the folder aside, then join the cluster again or restore a backup", path, ErrDamaged, why)
}

// WriteError adds the file's name to an error from writing that file. It returns nil if err is nil.
func WriteError(path string, err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, syscall.ENOSPC), errors.Is(err, syscall.EDQUOT):
		return fmt.Errorf("cannot write %s: %w; nothing acknowledged is lost, so free some space and start again", path, ErrFull)
	default:
		return fmt.Errorf("cannot write %s: %w", path, err)
	}
}

// Replace durably moves one file over another. The caller must have synced the new file.
func Replace(from, to string) error {
	// Root may be working on the folder of a member that runs as another user, so the new file gets the old one's owner.
	old, err := os.Stat(to)
	if err == nil && os.Geteuid() == 0 {
		owner := old.Sys().(*syscall.Stat_t)
		if err := os.Chown(from, int(owner.Uid), int(owner.Gid)); err != nil {
			return err
		}
	}
	if err := os.Rename(from, to); err != nil {
		return err
	}
	return SyncDir(filepath.Dir(to))
}

// SyncDir makes the folder's list of files durable.
func SyncDir(path string) error {
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}
