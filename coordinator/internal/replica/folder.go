package replica

import (
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/hashicorp/raft"
	raftbolt "github.com/hashicorp/raft-boltdb/v2"

	"github.com/gauntlet-grid/gauntlet/coordinator/internal/disk"
	"github.com/gauntlet-grid/gauntlet/coordinator/internal/port"
	"github.com/gauntlet-grid/gauntlet/coordinator/internal/state"
)

const (
	stateFile = "state.db"
	logFile   = "raft.db"
	// incomingFile is a snapshot or a backup that is being received. It is renamed to stateFile once it is whole.
	incomingFile = "incoming.db"

	// These are keys in the log file's stable store. The first two are Gauntlet's, and termKey is Raft's own.
	idKey     = "GauntletMember"
	joinedKey = "GauntletJoined"
	termKey   = "CurrentTerm"

	idLength = 10
)

// Folder is a member's files, locked against other processes.
type Folder struct {
	// ID is chosen at random when the log is made, and names the member for as long as it has that log.
	ID      string
	Machine *state.Machine

	dir    string
	lock   io.Closer
	log    *logStore
	failed chan error
}

// OpenFolder makes the files if there are none, and checks that they belong together.
func OpenFolder(dir string) (*Folder, error) {
	lock, err := disk.LockFolder(dir)
	if err != nil {
		return nil, err
	}
	f := &Folder{dir: dir, lock: lock, failed: make(chan error, 1)}
	if err := f.open(); err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return f, nil
}

func (f *Folder) path(name string) string { return filepath.Join(f.dir, name) }

func (f *Folder) hasData(name string) bool {
	info, err := os.Stat(f.path(name))
	return err == nil && info.Size() > 0
}

func (f *Folder) removeIfExists(name string) error {
	err := os.Remove(f.path(name))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

func (f *Folder) open() (err error) {
	// The state file is always made first, so a folder with a log and no state file has lost that file.
	if f.hasData(logFile) && !f.hasData(stateFile) {
		return disk.Damaged(f.path(stateFile), "it is missing or empty")
	}
	if err := f.removeIfExists(incomingFile); err != nil {
		return err
	}
	f.Machine, err = state.Open(f.path(stateFile))
	if err != nil {
		return err
	}
	switch {
	case f.Detached(): // The log, if there is one, is the old cluster's.
		if err := f.removeIfExists(logFile); err != nil {
			return err
		}
	case f.InCluster() && !f.hasData(logFile):
		return disk.Damaged(f.path(logFile), "it is missing or empty")
	}
	log, err := openLog(f.path(logFile), f.fail)
	if err != nil {
		return err
	}
	f.log = log
	err = disk.CatchPanic(log.path, func() error { return errors.Join(f.loadID(), f.alignLog()) })
	if err != nil {
		return err
	}
	return disk.SyncDir(f.dir)
}

func (f *Folder) loadID() error {
	id, err := f.log.Get([]byte(idKey))
	switch {
	case !errors.Is(err, raftbolt.ErrKeyNotFound):
		f.ID = string(id)
		return err
	case f.InCluster():
		return disk.Damaged(f.log.path, "it does not say which member it belongs to")
	}
	f.ID = strings.ToLower(rand.Text()[:idLength])
	return f.log.Set([]byte(idKey), []byte(f.ID))
}

// alignLog checks that the log continues from the state with no gap, and can be read. It empties a log that the state has passed.
func (f *Folder) alignLog() error {
	first, last, err := f.log.bounds()
	applied := f.Machine.Live().Index
	switch {
	case err != nil || last == 0:
		return err
	case first > applied+1:
		return disk.Damaged(f.path(stateFile), fmt.Sprintf("it ends at entry %d, and the log begins at %d", applied, first))
	case last < applied: // A crash came between installing a snapshot and emptying the log.
		return f.log.DeleteRange(first, last)
	}
	return f.forEachUnapplied(func(*raft.Log) error { return nil })
}

// forEachUnapplied visits the entries that the log has and the state does not.
func (f *Folder) forEachUnapplied(visit func(*raft.Log) error) error {
	_, last, err := f.log.bounds()
	if err != nil {
		return err
	}
	for index := f.Machine.Live().Index + 1; index <= last; index++ {
		var entry raft.Log
		err := f.log.GetLog(index, &entry)
		if errors.Is(err, raft.ErrLogNotFound) {
			return disk.Damaged(f.log.path, fmt.Sprintf("entry %d is missing", index))
		}
		if err != nil {
			return err
		}
		if err := visit(&entry); err != nil {
			return err
		}
	}
	return nil
}

// InCluster reports whether the folder has founded a cluster or been sent one's state.
func (f *Folder) InCluster() bool { return len(f.Machine.Live().Members) > 0 }

// Detached reports whether the state was restored or recovered, and waits for a new cluster to be founded on it.
func (f *Folder) Detached() bool { return !f.InCluster() && f.Machine.Live().Index > 0 }

// Bootstrap makes this member a cluster of one. A crash before the last write leaves the folder as it was.
func (f *Folder) Bootstrap(address string) error {
	term := max(1, f.Machine.Live().Term)
	err := f.log.guard(func() error { return f.log.BoltStore.SetUint64([]byte(termKey), term) })
	if err != nil {
		return err
	}
	peer := port.Peer{ID: f.ID, Address: address}
	self := raft.Server{Suffrage: raft.Voter, ID: raft.ServerID(f.ID), Address: raft.ServerAddress(peer.String())}
	var epoch [8]byte
	rand.Read(epoch[2:]) // The epoch has only 48 random bits, so that it stays exact as a JSON number.
	return f.Machine.Bootstrap(state.NewCluster{
		Members:   raft.EncodeConfiguration(raft.Configuration{Servers: []raft.Server{self}}),
		Term:      term,
		Epoch:     binary.BigEndian.Uint64(epoch[:]),
		UnixMilli: time.Now().UnixMilli(),
	})
}

// Joined reports whether this member has ever had a vote. If it has, and is no longer a member, it was removed.
func (f *Folder) Joined() bool {
	_, err := f.log.Get([]byte(joinedKey))
	return err == nil
}

func (f *Folder) MarkJoined() error { return f.log.Set([]byte(joinedKey), []byte{1}) }

// Failed receives the error after which the member must stop: a full disk, damage, or something above its feature level.
func (f *Folder) Failed() <-chan error { return f.failed }

// fail sends err to Failed, unless err is nil or an earlier error is waiting there. It returns err.
func (f *Folder) fail(err error) error {
	if err != nil {
		select {
		case f.failed <- err:
		default:
		}
	}
	return err
}

func (f *Folder) Close() error { return errors.Join(f.closeFiles(), f.lock.Close()) }

func (f *Folder) closeFiles() (err error) {
	if f.log != nil {
		err = f.log.Close()
	}
	if f.Machine != nil {
		err = errors.Join(err, f.Machine.Close())
	}
	f.log = nil
	f.Machine = nil
	return err
}
