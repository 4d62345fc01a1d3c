package local

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/gofrs/flock"
)

var errLocked = errors.New("another process holds the lock")

// newLock returns one of the folder's named locks, not yet taken. The kernel releases a lock when its process ends, so a
// process that is killed leaves no stale lock.
func (f *Folder) newLock(name string) *flock.Flock {
	// NFS grants an exclusive lock only on a file that is open for writing.
	return flock.New(filepath.Join(f.dir, locksDir, name), flock.SetFlag(os.O_CREATE|os.O_RDWR))
}

// tryLock takes a lock exclusively, or returns errLocked. Closing the lock releases it.
func (f *Folder) tryLock(name string) (*flock.Flock, error) {
	lock := f.newLock(name)
	taken, err := lock.TryLock()
	if err != nil {
		return nil, fmt.Errorf("lock %s: %w", lock, err)
	}
	if !taken {
		return nil, errLocked
	}
	return lock, nil
}
