package replica

import (
	"errors"
	"io"
	"os"
	"sync"
	"time"

	"github.com/hashicorp/raft"

	"github.com/gauntlet-grid/gauntlet/coordinator/internal/disk"
	"github.com/gauntlet-grid/gauntlet/coordinator/internal/state"
	sp "github.com/gauntlet-grid/gauntlet/proto/gauntlet/store/v1"
)

// Raft sees two snapshots: the state file, and a snapshot from the leader that waits to replace it.
const (
	liveID     = "live"
	receivedID = "received"
)

// catchUpTime is how long after sending a snapshot the leader keeps its log whole, so that the receiver can continue from it.
const catchUpTime = 30 * time.Second

// snapshots is the raft.SnapshotStore. It lists the state file as the only snapshot.
type snapshots struct {
	folder *Folder

	mu sync.Mutex
	// incoming describes the last snapshot that was received whole.
	incoming raft.SnapshotMeta
	// sending counts the snapshots that are being sent, and lastSent is when the last one ended.
	sending  int
	lastSent time.Time
}

func metaOf(head *sp.Header, size int64) *raft.SnapshotMeta {
	return &raft.SnapshotMeta{
		Version:            raft.SnapshotVersionMax,
		ID:                 liveID,
		Index:              head.Index,
		Term:               head.Term,
		Size:               size,
		Configuration:      raft.DecodeConfiguration(head.Members),
		ConfigurationIndex: head.MembersIndex,
	}
}

func (s *snapshots) List() ([]*raft.SnapshotMeta, error) {
	live := s.folder.Machine.Live()
	if len(live.Members) == 0 {
		return nil, nil
	}
	return []*raft.SnapshotMeta{metaOf(live.Header, live.Bytes)}, nil
}

// receivedSnapshot is the open incomingFile. The type lets fsm.Restore move the file into place instead of reading it.
type receivedSnapshot struct{ *os.File }

// Open opens the received snapshot for the state machine to restore, or else streams the live state for another member.
func (s *snapshots) Open(id string) (*raft.SnapshotMeta, io.ReadCloser, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if id == receivedID {
		meta := s.incoming
		file, err := os.Open(s.folder.path(incomingFile))
		return &meta, receivedSnapshot{file}, err
	}
	snapshot, err := s.folder.Machine.Snapshot()
	if err != nil {
		return nil, nil, err
	}
	s.sending++
	reader, writer := io.Pipe()
	go func() {
		_, err := snapshot.WriteTo(writer) // WriteTo fails if Raft closes the reader early.
		writer.CloseWithError(err)
		snapshot.Close()
		s.mu.Lock()
		defer s.mu.Unlock()
		s.sending--
		s.lastSent = time.Now()
	}()
	return metaOf(snapshot.Header, snapshot.Size()), reader, nil
}

// catchingUp reports whether another member may still need the entries that follow a snapshot that it was sent.
func (s *snapshots) catchingUp() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.sending > 0 || time.Since(s.lastSent) < catchUpTime
}

func (s *snapshots) Create(
	version raft.SnapshotVersion, index, term uint64, members raft.Configuration, membersIndex uint64, _ raft.Transport,
) (raft.SnapshotSink, error) {
	meta := raft.SnapshotMeta{
		Version:            version,
		ID:                 receivedID,
		Index:              index,
		Term:               term,
		Configuration:      members,
		ConfigurationIndex: membersIndex,
	}
	return &sink{snapshots: s, meta: meta}, nil
}

// sink writes a snapshot from the leader to incomingFile. Raft also creates a sink when it compacts the log, but writes nothing
// to that one, so the file is opened only at the first write.
type sink struct {
	snapshots *snapshots
	meta      raft.SnapshotMeta
	file      *os.File
}

func (s *sink) ID() string { return receivedID }

func (s *sink) Write(data []byte) (n int, err error) {
	if s.file == nil {
		s.file, err = os.OpenFile(s.snapshots.folder.path(incomingFile), os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
		if err != nil {
			return 0, s.failOn(err)
		}
	}
	n, err = s.file.Write(data)
	s.meta.Size += int64(n)
	return n, s.failOn(err)
}

func (s *sink) failOn(err error) error {
	folder := s.snapshots.folder
	return folder.fail(disk.WriteError(folder.path(incomingFile), err))
}

// Close syncs and verifies the snapshot. It removes one that is damaged, and the leader then sends another.
func (s *sink) Close() error {
	if s.file == nil {
		return nil
	}
	path := s.file.Name()
	if err := errors.Join(s.file.Sync(), s.file.Close()); err != nil {
		return errors.Join(s.failOn(err), os.Remove(path))
	}
	if err := state.Verify(path); err != nil {
		if errors.Is(err, state.ErrTooNew) { // Another snapshot would be too new as well.
			err = s.snapshots.folder.fail(err)
		}
		return errors.Join(err, os.Remove(path))
	}
	s.snapshots.mu.Lock()
	defer s.snapshots.mu.Unlock()
	s.snapshots.incoming = s.meta
	return nil
}

func (s *sink) Cancel() error {
	if s.file == nil {
		return nil
	}
	return errors.Join(s.file.Close(), os.Remove(s.file.Name()))
}
