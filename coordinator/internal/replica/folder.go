package replica

import (
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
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
	stateFile    = "state.db"
	logFile      = "raft.db"
	incomingFile = "incoming.db"

	// Keys beside Raft's own in the log's file.
	idKey     = "GauntletMember"
	joinedKey = "GauntletJoined"
	termKey   = "CurrentTerm"
)

// Folder is a member's files, locked against other processes.
type Folder struct {
	// ID is drawn when the log is made, and names the member for as long as it has that log.
	ID      string
	Machine *state.Machine

	dir    string
	lock   *os.File
	log    *logStore
	failed chan error
}

// OpenFolder makes the files if there are none, and checks that they belong together.
func OpenFolder(dir string) (*Folder, error) {
	lock, err := disk.Lock(dir)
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

func (f *Folder) has(name string) bool {
	info, err := os.Stat(f.path(name))
	return err == nil && info.Size() > 0
}

func (f *Folder) discard(name string) error {
	err := os.Remove(f.path(name))
	if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

func (f *Folder) open() (err error) {
	// The state file is always made first, so a log without one has lost it.
	if f.has(logFile) && !f.has(stateFile) {
		return disk.Damaged(f.path(stateFile), "it is missing or empty")
	}
	if err := f.discard(incomingFile); err != nil {
		return err
	}
	f.Machine, err = state.Open(f.path(stateFile))
	if err != nil {
		return err
	}
	switch {
	case f.Detached(): // The log, if there is one, is the old cluster's.
		if err := f.discard(logFile); err != nil {
			return err
		}
	case f.InCluster() && !f.has(logFile):
		return disk.Damaged(f.path(logFile), "it is missing or empty")
	}
	log, err := openLog(f.path(logFile), f.fail)
	if err != nil {
		return err
	}
	f.log = log
	if err := disk.Guard(log.path, func() error { return errors.Join(f.identify(), f.alignLog()) }); err != nil {
		return err
	}
	return disk.SyncDir(f.dir)
}

func (f *Folder) identify() error {
	id, err := f.log.Get([]byte(idKey))
	switch {
	case !errors.Is(err, raftbolt.ErrKeyNotFound):
		f.ID = string(id)
		return err
	case f.InCluster():
		return disk.Damaged(f.log.path, "it does not say which member it belongs to")
	}
	f.ID = strings.ToLower(rand.Text()[:10])
	return f.log.Set([]byte(idKey), []byte(f.ID))
}

// alignLog checks that the log goes on from the state with no gap and can be read.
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
	return f.unapplied(func(*raft.Log) error { return nil })
}

// unapplied visits the entries that the log has and the state does not.
func (f *Folder) unapplied(visit func(*raft.Log) error) error {
	_, last, err := f.log.bounds()
	for index := f.Machine.Live().Index + 1; err == nil && index <= last; index++ {
		var log raft.Log
		err = f.log.GetLog(index, &log)
		if errors.Is(err, raft.ErrLogNotFound) {
			return disk.Damaged(f.log.path, fmt.Sprintf("entry %d is missing", index))
		}
		if err == nil {
			err = visit(&log)
		}
	}
	return err
}

// InCluster reports whether the folder has founded a cluster or been sent one's state.
func (f *Folder) InCluster() bool { return len(f.Machine.Live().Members) > 0 }

// Detached reports whether the state was restored or recovered, and waits for a new cluster to be founded on it.
func (f *Folder) Detached() bool { return !f.InCluster() && f.Machine.Live().Index > 0 }

// Found makes this member a cluster of one. A crash before the last write leaves the folder as it was.
func (f *Folder) Found(address string) error {
	term := max(1, f.Machine.Live().Term)
	if err := f.log.guard(func() error { return f.log.BoltStore.SetUint64([]byte(termKey), term) }); err != nil {
		return err
	}
	self := raft.Server{Suffrage: raft.Voter, ID: raft.ServerID(f.ID), Address: raft.ServerAddress(port.Peer{ID: f.ID, Address: address}.String())}
	var epoch [8]byte
	rand.Read(epoch[2:]) // 48 bits stay exact in JSON.
	return f.Machine.Found(state.Founding{
		Members: raft.EncodeConfiguration(raft.Configuration{Servers: []raft.Server{self}}),
		Term:    term, Epoch: binary.BigEndian.Uint64(epoch[:]), UnixMilli: time.Now().UnixMilli(),
	})
}

// Joined reports whether this member has ever had a vote. One that has, and is not listed, was removed.
func (f *Folder) Joined() bool {
	_, err := f.log.Get([]byte(joinedKey))
	return err == nil
}

// MarkJoined records that this member has a vote.
func (f *Folder) MarkJoined() error { return f.log.Set([]byte(joinedKey), []byte{1}) }

// Failed gives the error after which the member must stop: a full disk, damage, or something above its feature level.
func (f *Folder) Failed() <-chan error { return f.failed }

// fail reports err, if there is one, and returns it.
func (f *Folder) fail(err error) error {
	if err != nil {
		select {
		case f.failed <- err:
		default:
		}
	}
	return err
}

// Close releases the folder.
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
