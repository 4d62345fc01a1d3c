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
	pb "github.com/gauntlet-grid/gauntlet/proto/gauntlet/v1"
)

// Snapshot is the state file as of one commit. Its header, size and bytes all come from one transaction.
type Snapshot struct {
	*sp.Header
	tx *bolt.Tx
}

// Snapshot copies nothing. Until it is closed, the file grows where it would have reused pages.
func (m *Machine) Snapshot() (*Snapshot, error) {
	tx, err := m.begin()
	if err != nil {
		return nil, err
	}
	s := &Snapshot{tx: tx}
	if err := disk.Guard(m.path, func() error { s.Header = (&Tx{bolt: tx}).header(); return nil }); err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

// Size is exactly what WriteTo writes.
func (s *Snapshot) Size() int64 { return s.tx.Size() }

// WriteTo writes a file that Open and Install accept.
func (s *Snapshot) WriteTo(w io.Writer) (int64, error) { return s.tx.WriteTo(w) }

func (s *Snapshot) Close() { _ = s.tx.Rollback() } // A read has nothing to undo.

// Install replaces all of the state with a synced file in the same folder, which Verify has passed. Reads in progress
// finish on the old file.
func (m *Machine) Install(path string) error {
	if err := disk.Replace(path, m.path); err != nil {
		return disk.Explain(m.path, err)
	}
	db, err := disk.Open(m.path)
	if err != nil {
		return err
	}
	m.swap.Lock()
	old := m.db
	m.db = db
	m.closing.Go(func() { _ = old.Close() }) // Its file is already unlinked.
	m.swap.Unlock()
	return m.load()
}

// Verify reads every record of a state file that is not open.
func Verify(path string) error { return check(path, math.MaxInt64) }

func check(path string, verifyBelow int64) error {
	return disk.Check(path, func(b *bolt.Tx) error {
		if isEmpty(b) {
			return nil
		}
		level := (&Tx{bolt: b}).header().Format
		if level > feature.Supported {
			return fmt.Errorf("%s is at feature level %d, %w; this one supports level %d, so upgrade it", path, level, ErrTooNew, feature.Supported)
		}
		if b.Size() < verifyBelow {
			walk(b.Cursor(), b.Bucket, func(key, []byte) {})
		}
		return nil
	})
}

// walk visits every record under a cursor, checking each. A nested bucket is visited with a nil value, first.
func walk(c *bolt.Cursor, nested func([]byte) *bolt.Bucket, visit func(key, []byte)) {
	for k, v := c.First(); k != nil; k, v = c.Next() {
		if v != nil {
			visit(k, unseal(k, v))
			continue
		}
		visit(k, nil)
		child := wrap(nested(k), string(k)).raw
		walk(child.Cursor(), child.Bucket, visit)
		visit(nil, nil)
	}
}

// Hash covers all records, and not how pages happen to be laid out. Replicas at the same index have the same hash.
func (m *Machine) Hash() (index uint64, sum string, err error) {
	hash := sha256.New()
	err = m.View(func(tx *Tx) error {
		index = tx.header().Index
		walk(tx.bolt.Cursor(), tx.bolt.Bucket, func(k key, value []byte) {
			hash.Write(key32(uint32(len(k)), uint32(len(value))))
			hash.Write(k)
			hash.Write(value)
		})
		return nil
	})
	return index, hex.EncodeToString(hash.Sum(nil)), err
}

// Detach cuts the state loose from its cluster, so that the next start founds a new one on it.
func (m *Machine) Detach() error {
	return m.update(func(tx *Tx) error {
		tx.header().Members = nil
		return nil
	})
}

// Founding is how a cluster begins, on an empty state or a detached one.
type Founding struct {
	Members   []byte
	Term      uint64
	Epoch     uint64
	UnixMilli int64
}

// Found makes the state the first snapshot of a new cluster. The new epoch fences every lease of the old one, whose
// later grants this state may never have seen.
func (m *Machine) Found(f Founding) error {
	return m.update(func(tx *Tx) error {
		head := tx.header()
		tx.now = f.UnixMilli
		tx.raiseLevel(feature.Supported) // The founder is the only member.
		for _, l := range tx.LiveLeases() {
			tx.expire(&sp.Expire{Token: &pb.Token{Epoch: head.Epoch, Counter: l.Counter}, Interrupted: true, Detail: "the cluster was restored"})
		}
		head.Index++
		head.Term, head.Epoch, head.Members, head.MembersIndex = f.Term, f.Epoch, f.Members, head.Index
		return nil
	})
}
