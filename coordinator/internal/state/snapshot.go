package state

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"math"

	bolt "go.etcd.io/bbolt"

	"github.com/gauntlet-grid/gauntlet/coordinator/internal/disk"
	"github.com/gauntlet-grid/gauntlet/internal/lib/feature"
	sp "github.com/gauntlet-grid/gauntlet/proto/gauntlet/store/v1"
)

// Snapshot is the state file as of one commit. WriteTo and Close use a bbolt transaction, so they must not be called
// concurrently. The header and the size are copies, which any goroutine may read, even after Close.
type Snapshot struct {
	*sp.Header
	size int64
	raw  *bolt.Tx
}

// Snapshot opens a read transaction, and copies nothing. Until the snapshot is closed, the file cannot reuse pages and grows.
func (m *Machine) Snapshot() (*Snapshot, error) {
	raw, err := m.beginRead()
	if err != nil {
		return nil, err
	}
	snapshot := &Snapshot{raw: raw, size: raw.Size()}
	err = disk.CatchPanic(m.path, func() error {
		tx := &Tx{raw: raw}
		snapshot.Header = tx.Header()
		return nil
	})
	if err != nil {
		snapshot.Close()
		return nil, err
	}
	return snapshot, nil
}

// Size returns exactly how many bytes WriteTo writes.
func (s *Snapshot) Size() int64 { return s.size }

// WriteTo writes a file that Open and Install accept.
func (s *Snapshot) WriteTo(w io.Writer) (int64, error) { return s.raw.WriteTo(w) }

func (s *Snapshot) Close() { _ = s.raw.Rollback() } // A read has nothing to undo.

// Install replaces the whole state with the file at path. That file must be synced, be in the same folder as the state, and
// have passed Verify. Reads in progress finish on the old file.
func (m *Machine) Install(path string) error {
	if err := disk.Replace(path, m.path); err != nil {
		return disk.WriteError(m.path, err)
	}
	db, err := disk.Open(m.path)
	if err != nil {
		return err
	}
	m.dbMu.Lock()
	old := m.db
	m.db = db
	m.closing.Go(func() { _ = old.Close() }) // The old file is already unlinked, so a failure loses nothing.
	m.dbMu.Unlock()
	return m.load()
}

// Verify checks every value in a state file that is not open.
func Verify(path string) error { return checkFile(path, math.MaxInt64) }

func checkFile(path string, verifyBelow int64) error {
	return disk.Check(path, func(raw *bolt.Tx) error {
		if isEmpty(raw) {
			return nil
		}
		tx := &Tx{raw: raw}
		level := tx.Header().Format
		if level > feature.Supported {
			return fmt.Errorf("%s is at feature level %d, %w; this one supports level %d, so upgrade it",
				path, level, ErrTooNew, feature.Supported)
		}
		if raw.Size() < verifyBelow {
			walk(raw, func(_, _ []byte) {})
		}
		return nil
	})
}

// walk visits every key and value under parent, verifying each checksum. A nested bucket is visited as its name with a nil
// value, then its contents, then a nil key.
func walk(parent disk.Parent, visit func(k, value []byte)) {
	cursor := parent.Cursor()
	for k, stored := cursor.First(); k != nil; k, stored = cursor.Next() {
		if stored != nil {
			visit(k, disk.Verified(k, stored))
			continue
		}
		visit(k, nil)
		walk(disk.OpenBucket(parent, k).Raw, visit)
		visit(nil, nil)
	}
}

// Hash returns the last applied index, and a hash of all keys and values. The layout of pages plays no part, so replicas at
// the same index have the same hash.
func (m *Machine) Hash() (index uint64, sum string, err error) {
	hash := sha256.New()
	err = m.View(func(tx *Tx) error {
		index = tx.Header().Index
		walk(tx.raw, func(k, value []byte) {
			hash.Write(key32(uint32(len(k)), uint32(len(value))))
			hash.Write(k)
			hash.Write(value)
		})
		return nil
	})
	return index, hex.EncodeToString(hash.Sum(nil)), err
}
