package replica

import (
	"errors"
	"fmt"
	"io"
	"sync/atomic"

	"github.com/hashicorp/raft"
	"google.golang.org/protobuf/proto"

	"github.com/gauntlet-grid/gauntlet/coordinator/internal/disk"
	"github.com/gauntlet-grid/gauntlet/coordinator/internal/state"
	sp "github.com/gauntlet-grid/gauntlet/proto/gauntlet/store/v1"
)

// fsm adapts the state machine to Raft, which calls it from one goroutine.
type fsm struct {
	folder *Folder
	// err is the first failure. Applying anything after it would skip entries.
	err error
	// entries and bytes count what has been applied since the log was last compacted.
	entries, bytes atomic.Uint64
}

var _ raft.BatchingFSM = (*fsm)(nil)

func (f *fsm) Apply(log *raft.Log) any { return f.ApplyBatch([]*raft.Log{log})[0] }

func (f *fsm) ApplyBatch(logs []*raft.Log) []any {
	responses := make([]any, len(logs))
	if f.err != nil {
		return responses
	}
	results, err := f.folder.apply(logs)
	f.err = f.folder.fail(err)
	if f.err != nil {
		return responses
	}
	for i, log := range logs {
		responses[i] = results[i]
		f.bytes.Add(uint64(len(log.Data)))
	}
	f.entries.Add(uint64(len(logs)))
	return responses
}

func (f *Folder) apply(logs []*raft.Log) ([][]state.Result, error) {
	entries := make([]state.Entry, len(logs))
	for i, log := range logs {
		entries[i] = state.Entry{Index: log.Index, Term: log.Term}
		if log.Type == raft.LogConfiguration {
			entries[i].Members = log.Data
			continue
		}
		data, ok := disk.StripChecksum(nil, log.Data)
		entries[i].Commands = &sp.Entry{}
		if !ok || proto.Unmarshal(data, entries[i].Commands) != nil {
			return nil, disk.Damaged(f.log.path, fmt.Sprintf("entry %d fails its checksum", log.Index))
		}
	}
	return f.Machine.Apply(entries)
}

// Snapshot has nothing to write: all that is applied is already synced in the state file.
func (f *fsm) Snapshot() (raft.FSMSnapshot, error) { return noopSnapshot{}, f.err }

type noopSnapshot struct{}

func (noopSnapshot) Persist(sink raft.SnapshotSink) error { return sink.Close() }
func (noopSnapshot) Release()                             {}

// Restore moves a snapshot that has been received into place. A crash before that loses only the transfer, since Raft
// is told of no snapshot but the state file.
func (f *fsm) Restore(source io.ReadCloser) error {
	if wrapper, ok := source.(raft.ReadCloserWrapper); ok {
		source = wrapper.WrappedReadCloser()
	}
	file, ok := source.(receivedSnapshot)
	if !ok {
		return errors.New("the snapshot to restore is not one that was received")
	}
	if f.err == nil {
		f.err = f.folder.fail(f.folder.Machine.Install(file.Name()))
	}
	return f.err
}
