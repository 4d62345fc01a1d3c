package disk

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"syscall"
	"time"

	bolt "go.etcd.io/bbolt"
)

const (
	// lockTimeout keeps bbolt from waiting for ever for its own file lock. The folder's lock is what keeps processes apart.
	lockTimeout = time.Second
	// mapSize is address space, not memory. A file that outgrew its mapping would stall writes behind any long read.
	mapSize         = 256 << 30
	mapShrinkFactor = 16
	growthStep      = 4 << 20
	// compactTxSize bounds the memory that compaction takes.
	compactTxSize = 32 << 20
)

// Options returns the options for opening any of the coordinator's files for writing.
func Options() *bolt.Options {
	return &bolt.Options{Timeout: lockTimeout, FreelistType: bolt.FreelistMapType}
}

// Open opens or creates a file that will be read and written concurrently.
func Open(path string) (*bolt.DB, error) {
	var db *bolt.DB
	err := CatchPanic(path, func() (err error) {
		options := Options()
		options.InitialMmapSize = mapSize
		for {
			db, err = bolt.Open(path, 0o600, options)
			if !errors.Is(err, syscall.ENOMEM) || options.InitialMmapSize < growthStep {
				return WriteError(path, err)
			}
			// The process has a limit on address space. A smaller mapping costs only speed.
			options.InitialMmapSize /= mapShrinkFactor
		}
	})
	if err != nil {
		return nil, err
	}
	db.AllocSize = growthStep
	return db, nil
}

func openReadOnly(path string) (*bolt.DB, error) {
	return bolt.Open(path, 0o600, &bolt.Options{ReadOnly: true, Timeout: lockTimeout})
}

// Check opens the file without changing it, checks that it is complete, and calls inspect. A missing or empty file passes.
func Check(path string, inspect func(*bolt.Tx) error) error {
	info, err := os.Stat(path)
	if errors.Is(err, fs.ErrNotExist) || err == nil && info.Size() == 0 {
		return nil
	}
	if err != nil {
		return err
	}
	return CatchPanic(path, func() error {
		db, err := openReadOnly(path)
		_, fromSystem := errors.AsType[*fs.PathError](err)
		if fromSystem {
			return err // The system refused, which says nothing about the file's contents.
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

// Compact rewrites a closed file without its free pages. A crash leaves either the old file or the new one.
func Compact(path string) error {
	temp := path + ".compact"
	err := os.Remove(temp)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	defer os.Remove(temp)
	return CatchPanic(path, func() error {
		from, err := openReadOnly(path)
		if err != nil {
			return err
		}
		defer from.Close()
		to, err := bolt.Open(temp, 0o600, &bolt.Options{NoSync: true, NoGrowSync: true, Timeout: lockTimeout})
		if err != nil {
			return WriteError(temp, err)
		}
		err = bolt.Compact(to, from, compactTxSize)
		err = errors.Join(err, to.Sync(), to.Close())
		if err != nil {
			return WriteError(temp, err)
		}
		return Replace(temp, path)
	})
}
