// Package disk opens and replaces the coordinator's bbolt files, and turns what can go wrong with them into errors that
// say what to do.
package disk

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	bolt "go.etcd.io/bbolt"
)

var (
	ErrLocked  = errors.New("in use by another process")
	ErrDamaged = errors.New("damaged")
	ErrFull    = errors.New("the disk is full")
)

// Lock claims a folder, making it if need be, until the file is closed or the process ends.
func Lock(dir string) (*os.File, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, Explain(dir, err)
	}
	f, err := os.OpenFile(filepath.Join(dir, "lock"), os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return nil, Explain(dir, err)
	}
	if err := syscall.Flock(int(f.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err != nil {
		f.Close()
		if errors.Is(err, syscall.EWOULDBLOCK) {
			return nil, fmt.Errorf("%s is %w", dir, ErrLocked)
		}
		return nil, fmt.Errorf("locking %s: %w", dir, err)
	}
	return f, nil
}

// Damaged describes a file that cannot be trusted.
func Damaged(path string, why any) error {
	return fmt.Errorf("%s is %w (%v); move the folder aside, then join the cluster again or restore a backup", path, ErrDamaged, why)
}

// Explain names the file in an error from writing it.
func Explain(path string, err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, syscall.ENOSPC), errors.Is(err, syscall.EDQUOT):
		return fmt.Errorf("cannot write %s: %w; nothing acknowledged is lost, so free some space and start again", path, ErrFull)
	default:
		return fmt.Errorf("cannot write %s: %w", path, err)
	}
}

// Check reads the file at path without changing it, and calls inspect on it. A missing file passes.
func Check(path string, inspect func(*bolt.Tx) error) error {
	info, err := os.Stat(path)
	if errors.Is(err, fs.ErrNotExist) || err == nil && info.Size() == 0 {
		return nil
	}
	if err != nil {
		return err
	}
	return Guard(path, func() error {
		db, err := bolt.Open(path, 0o600, &bolt.Options{ReadOnly: true, Timeout: lockWait})
		if _, fromSystem := errors.AsType[*fs.PathError](err); fromSystem {
			return err
		}
		if err != nil {
			return Damaged(path, err)
		}
		defer db.Close()
		return db.View(func(tx *bolt.Tx) error {
			if info.Size() < tx.Size() {
				return Damaged(path, fmt.Sprintf("it has %d of its %d bytes", info.Size(), tx.Size()))
			}
			return inspect(tx)
		})
	})
}

// Replace moves a synced file over another, for good.
func Replace(from, to string) error {
	// Root may be tending the folder of a member that runs as another user.
	if old, err := os.Stat(to); err == nil && os.Geteuid() == 0 {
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

// SealSize is how many bytes Seal adds.
const SealSize = 4

// Seal appends a checksum of key and value to value. bbolt checks only its meta pages.
func Seal(key, value []byte) []byte {
	return binary.BigEndian.AppendUint32(value, checksum(key, value))
}

// Unseal undoes Seal.
func Unseal(key, sealed []byte) (value []byte, ok bool) {
	if len(sealed) < SealSize {
		return nil, false
	}
	value, sum := sealed[:len(sealed)-SealSize], sealed[len(sealed)-SealSize:]
	return value, binary.BigEndian.Uint32(sum) == checksum(key, value)
}

func checksum(key, value []byte) uint32 {
	table := crc32.MakeTable(crc32.Castagnoli) // Built once by the library.
	return crc32.Update(crc32.Checksum(key, table), table, value)
}
