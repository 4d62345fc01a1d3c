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

// logStore stores Raft's log and its votes. When a read or a write fails, Raft would only log the error and carry on, so
// logStore calls fail, which stops the member.
type logStore struct {
	*raftbolt.BoltStore
	path        string
	fail        func(error) error
	bytesAtOpen uint64
	mapping     *mappingLimiter
}

func openLog(path string, fail func(error) error) (*logStore, error) {
	s := &logStore{path: path, fail: fail}
	// The file is checked first. bbolt walks it in a goroutine of its own when opening it, and damage would crash the process.
	err := disk.Check(path, func(tx *bolt.Tx) error {
		return tx.ForEach(func(_ []byte, b *bolt.Bucket) error {
			return b.ForEach(func(_, value []byte) error {
				s.bytesAtOpen += uint64(len(value))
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
		if err != nil {
			return err
		}
		s.mapping, err = newMappingLimiter(s.BoltStore)
		return err
	})
	return s, err
}

// guard runs a write, and stops the member if the write fails or meets damage.
func (s *logStore) guard(write func() error) error {
	return s.fail(disk.CatchPanic(s.path, func() error { return disk.WriteError(s.path, write()) }))
}

// IsMonotonic has Raft empty the log after installing a snapshot, so that no stale entry is left below it.
func (*logStore) IsMonotonic() bool { return true }

func (s *logStore) GetLog(index uint64, log *raft.Log) error {
	err := disk.CatchPanic(s.path, func() error { return s.BoltStore.GetLog(index, log) })
	if errors.Is(err, raft.ErrLogNotFound) || errors.Is(err, bolterrors.ErrDatabaseNotOpen) {
		return err
	}
	_, checksumOK := disk.StripChecksum(nil, log.Data)
	corrupt := log.Type == raft.LogCommand && !checksumOK
	if err != nil || log.Index != index || corrupt {
		return s.fail(disk.Damaged(s.path, fmt.Sprintf("entry %d cannot be read", index)))
	}
	s.mapping.add(log.Data)
	return nil
}

func (s *logStore) StoreLog(log *raft.Log) error { return s.StoreLogs([]*raft.Log{log}) }

func (s *logStore) StoreLogs(logs []*raft.Log) error {
	for _, log := range logs {
		s.mapping.add(log.Data)
	}
	return s.guard(func() error { return s.BoltStore.StoreLogs(logs) })
}

// DeleteRange deletes the oldest entries a batch at a time, because deleting an entry makes its pages resident. A crash
// between two batches leaves a log that is only less compacted. Any other range is deleted at once, or a crash could leave
// a gap or stale entries.
func (s *logStore) DeleteRange(first, last uint64) error {
	return s.guard(func() error {
		oldest, newest, err := s.bounds()
		if err != nil {
			return err
		}
		if first != oldest || last >= newest {
			return s.BoltStore.DeleteRange(first, last)
		}
		for start := first; start <= last; start += entriesPerDelete {
			if err := s.BoltStore.DeleteRange(start, min(start+entriesPerDelete-1, last)); err != nil {
				return err
			}
			s.mapping.release()
		}
		return nil
	})
}

func (s *logStore) Set(key, value []byte) error {
	return s.guard(func() error { return s.BoltStore.Set(key, value) })
}

// SetUint64 may be called only from Raft's goroutines, because it does not return if the write fails. Raft would panic on an
// error, and must not carry on as if its term were stored. So the goroutine ends here, while the member stops with the cause.
func (s *logStore) SetUint64(key []byte, value uint64) error {
	stored, _ := s.GetUint64(key)
	if stored == value { // Raft stores its term again at each start. A missing key reads as zero.
		return nil
	}
	err := s.guard(func() error { return s.BoltStore.SetUint64(key, value) })
	if err != nil {
		runtime.Goexit()
	}
	return nil
}

// bounds returns the indexes of the first and last entries. Both are zero for an empty log.
func (s *logStore) bounds() (first, last uint64, err error) {
	first, firstErr := s.FirstIndex()
	last, lastErr := s.LastIndex()
	return first, last, errors.Join(firstErr, lastErr)
}
