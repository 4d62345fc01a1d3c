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

const (
	liveID     = "live"
	receivedID = "received"

	// The log is compacted when this much has been applied since the last time, and keeps just that much. So it holds
	// between one and two such spans, and a member may be a span behind without needing a snapshot.
	spanEntries  = 8192
	spanBytes    = 64 << 20
	compactEvery = time.Second
	// catchUpTime is how long after sending a snapshot the log is kept whole, so that the receiver can go on from it.
	catchUpTime = 30 * time.Second
)

// snapshots presents the state file as Raft's one snapshot.
type snapshots struct {
	folder *Folder

	mu       sync.Mutex
	incoming raft.SnapshotMeta
	sending  int
	sent     time.Time
}

func metaOf(head *sp.Header, size int64) *raft.SnapshotMeta {
	return &raft.SnapshotMeta{
		Version: raft.SnapshotVersionMax, ID: liveID, Index: head.Index, Term: head.Term, Size: size,
		Configuration: raft.DecodeConfiguration(head.Members), ConfigurationIndex: head.MembersIndex,
	}
}

func (s *snapshots) List() ([]*raft.SnapshotMeta, error) {
	live := s.folder.Machine.Live()
	if len(live.Members) == 0 {
		return nil, nil
	}
	return []*raft.SnapshotMeta{metaOf(live.Header, live.Bytes)}, nil
}

// received is a whole snapshot in a file of its own.
type received struct{ *os.File }

func (s *snapshots) Open(id string) (*raft.SnapshotMeta, io.ReadCloser, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if id == receivedID {
		meta := s.incoming
		file, err := os.Open(s.folder.path(incomingFile))
		return &meta, received{file}, err
	}
	snapshot, err := s.folder.Machine.Snapshot()
	if err != nil {
		return nil, nil, err
	}
	s.sending++
	reader, writer := io.Pipe()
	go func() {
		_, err := snapshot.WriteTo(writer) // It fails once Raft closes the reader.
		writer.CloseWithError(err)
		snapshot.Close()
		s.mu.Lock()
		defer s.mu.Unlock()
		s.sending = s.sending - 1
		s.sent = time.Now()
	}()
	return metaOf(snapshot.Header, snapshot.Size()), reader, nil
}

func (s *snapshots) catchingUp() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.sending > 0 || time.Since(s.sent) < catchUpTime
}

func (s *snapshots) Create(version raft.SnapshotVersion, index, term uint64, members raft.Configuration, membersIndex uint64, _ raft.Transport) (raft.SnapshotSink, error) {
	meta := raft.SnapshotMeta{Version: version, ID: receivedID, Index: index, Term: term, Configuration: members, ConfigurationIndex: membersIndex}
	return &sink{snapshots: s, meta: meta}, nil
}

// sink takes a snapshot from the leader. Raft also makes one to compact the log, and writes nothing to it.
type sink struct {
	snapshots *snapshots
	meta      raft.SnapshotMeta
	file      *os.File
}

func (s *sink) ID() string { return receivedID }

func (s *sink) Write(data []byte) (n int, err error) {
	folder := s.snapshots.folder
	if s.file == nil {
		s.file, err = os.OpenFile(folder.path(incomingFile), os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	}
	if err == nil {
		n, err = s.file.Write(data)
	}
	s.meta.Size += int64(n)
	return n, folder.fail(disk.Explain(folder.path(incomingFile), err))
}

func (s *sink) Close() error {
	if s.file == nil {
		return nil
	}
	path := s.file.Name()
	err := s.snapshots.folder.fail(disk.Explain(path, errors.Join(s.file.Sync(), s.file.Close())))
	if err == nil {
		err = state.Verify(path)
	}
	if errors.Is(err, state.ErrTooNew) { // Sending it again would not help.
		err = s.snapshots.folder.fail(err)
	}
	if err != nil {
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

func (n *Node) compactLog() {
	// Entries from before this start count too, or a member that restarts often would never compact.
	entries, bytes := n.folder.log.extent()
	n.fsm.entries.Add(entries / 2)
	n.fsm.bytes.Add(bytes / 2)
	ticker := time.NewTicker(compactEvery)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
		case <-n.ctx.Done():
			return
		}
		if n.fsm.entries.Load() < spanEntries && n.fsm.bytes.Load() < spanBytes || n.snapshots.catchingUp() {
			continue
		}
		config := n.raft.ReloadableConfig()
		config.TrailingLogs = n.fsm.entries.Load()
		err := n.raft.ReloadConfig(config)
		if err == nil {
			err = n.await(n.ctx, func() raft.Future { return n.raft.Snapshot() })
		}
		if err != nil {
			n.log.Debug().Err(err).Msg("cannot compact the log yet")
			continue
		}
		n.fsm.entries.Store(0)
		n.fsm.bytes.Store(0)
	}
}
