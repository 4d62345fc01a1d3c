package replica

import (
	"errors"
	"fmt"
	"runtime"

	"github.com/hashicorp/raft"
	raftbolt "github.com/hashicorp/raft-boltdb/v2"
	bolt "go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"

	"github.com/gauntlet-grid/gauntlet/coordinator/internal/disk"
)

// logStore is Raft's log and its votes. Raft would log a failure to use them and go on; this stops the member.
type logStore struct {
	*raftbolt.BoltStore
	path string
	fail func(error) error
	// bytes is what the log held when it was opened.
	bytes uint64
}

func openLog(path string, fail func(error) error) (*logStore, error) {
	s := &logStore{path: path, fail: fail}
	// Opening walks the file in a goroutine of bbolt's, where damage would end the process with a trace.
	err := disk.Check(path, func(tx *bolt.Tx) error {
		return tx.ForEach(func(_ []byte, b *bolt.Bucket) error {
			return b.ForEach(func(_, value []byte) error {
				s.bytes += uint64(len(value))
				return nil
			})
		})
	})
	if err != nil {
		return nil, err
	}
	options := disk.Options()
	options.NoFreelistSync = true // Compaction frees many pages, and the file is small enough to scan.
	err = s.guard(func() (err error) {
		s.BoltStore, err = raftbolt.New(raftbolt.Options{Path: path, BoltOptions: options, MsgpackUseNewTimeFormat: true})
		return err
	})
	return s, err
}

func (s *logStore) guard(write func() error) error {
	return s.fail(disk.Guard(s.path, func() error { return disk.Explain(s.path, write()) }))
}

// IsMonotonic has Raft empty the log after installing a snapshot, so that no stale entry is left below it.
func (*logStore) IsMonotonic() bool { return true }

func (s *logStore) GetLog(index uint64, log *raft.Log) error {
	err := disk.Guard(s.path, func() error { return s.BoltStore.GetLog(index, log) })
	if errors.Is(err, raft.ErrLogNotFound) || errors.Is(err, bolterrors.ErrDatabaseNotOpen) {
		return err
	}
	_, sealed := disk.Unseal(nil, log.Data)
	if err != nil || log.Index != index || log.Type == raft.LogCommand && !sealed {
		return s.fail(disk.Damaged(s.path, fmt.Sprintf("entry %d cannot be read", index)))
	}
	return nil
}

func (s *logStore) StoreLog(log *raft.Log) error { return s.StoreLogs([]*raft.Log{log}) }

func (s *logStore) StoreLogs(logs []*raft.Log) error {
	return s.guard(func() error { return s.BoltStore.StoreLogs(logs) })
}

func (s *logStore) DeleteRange(first, last uint64) error {
	return s.guard(func() error { return s.BoltStore.DeleteRange(first, last) })
}

func (s *logStore) Set(key, value []byte) error {
	return s.guard(func() error { return s.BoltStore.Set(key, value) })
}

// SetUint64 is for Raft's goroutines only. Raft panics if it cannot store a term, and must not go on as if it had, so
// the goroutine ends here while the member stops with the cause.
func (s *logStore) SetUint64(key []byte, value uint64) error {
	stored, _ := s.GetUint64(key)
	if stored == value { // Missing reads as zero. Raft stores its term again at each start.
		return nil
	}
	if s.guard(func() error { return s.BoltStore.SetUint64(key, value) }) != nil {
		runtime.Goexit()
	}
	return nil
}

// bounds are both zero for an empty log.
func (s *logStore) bounds() (first, last uint64, err error) {
	first, err = s.FirstIndex()
	if err == nil {
		last, err = s.LastIndex()
	}
	return first, last, err
}

// extent is roughly what the log held when it was opened.
func (s *logStore) extent() (entries, bytes uint64) {
	first, last, _ := s.bounds() // An estimate of zero does no harm.
	return last - first, s.bytes
}
